/* columns.h: which columns of a table hold the text and the label. Where the config does not say,
 * the header's names must leave no doubt. */
#pragma once

#include "formats/records.h"
#include "ginc/program.h"

enum { NO_COLUMN = -1 };

struct columns {
    bool has_header;
    size_t count, text_count;
    ptrdiff_t text[2], label;
};

/* `first` is the file's first record. */
bool find_columns(const struct ginc_dataset *dataset, const char *path, const struct record *first,
                  bool needs_label, struct columns *columns, struct error *error);
bool looks_like_header(const struct ginc_dataset *dataset, const struct record *first);
bool names_word_and_tag(const char *word, const char *tag);
