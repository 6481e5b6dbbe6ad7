/* label_index.h: finds a label among a task's, in constant time. Threads may share one. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum { NO_LABEL = -1 };

struct label_index {
    const char *const *labels;
    size_t count;
    json_t *by_name, *by_lower_case, *by_value; /* NO_LABEL where several labels agree */
    bool are_words;
};

struct label_index label_index_create(const char *const *labels, size_t count);
void label_index_destroy(struct label_index *index);

/* By its name; failing that in any letter case, or by its value, so that 1.0 is 1. */
int32_t find_label_by_name(const struct label_index *index, const char *text);
/* The same; failing that, if the labels are words, a whole number is an index. */
int32_t find_label(const struct label_index *index, const char *text);
