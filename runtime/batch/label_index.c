#include "batch/label_index.h"

#include "formats/rows.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static char *lower_case_key(const char *text) {
    char *key = format_string("%s", text);
    for (char *at = key; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return key;
}

/* Null if it is no number, or too large for a double to tell it from its neighbours. */
static char *value_key(const char *text) {
    double value;
    return parse_decimal(text, &value) && fabs(value) < 0x1p53 ? format_string("%a", value + 0.0)
                                                               : NULL;
}

/* These two free the key. */

static void add_key(json_t *table, char *key, size_t label) {
    if (key)
        json_object_set_new_nocheck(
            table, key, json_integer(json_object_get(table, key) ? NO_LABEL : (json_int_t)label));
    free(key);
}

static int32_t look_up(const json_t *table, char *key) {
    const json_t *found = key ? json_object_get(table, key) : NULL;
    free(key);
    return found ? (int32_t)json_integer_value(found) : NO_LABEL;
}

struct label_index label_index_create(const char *const *labels, size_t count) {
    struct label_index index = {.labels = labels,
                                .count = labels ? count : 0,
                                .by_name = json_object(),
                                .by_lower_case = json_object(),
                                .by_value = json_object()};
    size_t numbers = 0;
    bool has_digits_alone = false;
    for (size_t i = 0; i < index.count; i++) {
        add_key(index.by_name, format_string("%s", labels[i]), i);
        add_key(index.by_lower_case, lower_case_key(labels[i]), i);
        add_key(index.by_value, value_key(labels[i]), i);
        numbers += parse_decimal(labels[i], NULL);
        has_digits_alone |= *labels[i] && !labels[i][strspn(labels[i], "0123456789")];
    }
    index.are_words = !has_digits_alone && numbers < index.count;
    return index;
}

void label_index_destroy(struct label_index *index) {
    json_decref(index->by_name);
    json_decref(index->by_lower_case);
    json_decref(index->by_value);
}

int32_t find_label_by_name(const struct label_index *index, const char *text) {
    const json_t *exact = json_object_get(index->by_name, text);
    if (exact)
        return (int32_t)json_integer_value(exact);
    int32_t label = look_up(index->by_lower_case, lower_case_key(text));
    return label != NO_LABEL ? label : look_up(index->by_value, value_key(text));
}

int32_t find_label(const struct label_index *index, const char *text) {
    int32_t label = find_label_by_name(index, text);
    double number;
    bool is_index = label == NO_LABEL && index->are_words && parse_decimal(text, &number) &&
                    number >= 0 && number < (double)index->count && number == trunc(number);
    return is_index ? (int32_t)number : label;
}
