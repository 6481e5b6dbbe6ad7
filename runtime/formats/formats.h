/* formats.h: the readers of one file, one for each format. */
#pragma once

#include "formats/rows.h"

#include <jansson.h>

struct file_reader {
    const struct ginc_dataset *dataset;
    struct row_request request;
    struct input *input;
    enum read_result (*next)(struct file_reader *file, struct row *row, struct error *error);

    struct record record, header;
    struct columns columns;
    char separator;
    bool holds_record; /* one that has been read, but not yet given */
    byte_array fields[2];
    ARRAY(int32_t) numbers;
    json_t *pending; /* the JSON objects still to give, and how many have been */
    size_t given;
    bool is_in_array;
};

/* Each sets `next`. A separator of 0 is detected. */
bool open_table(struct file_reader *file, char separator, struct error *error);
void open_lines(struct file_reader *file);
void open_json(struct file_reader *file);
void open_conll(struct file_reader *file);
void open_tfrecord(struct file_reader *file);

bool looks_like_table(struct file_reader *file);
/* Whether the rows are single words, with tabs between columns and blank lines between sentences.
 */
bool looks_like_conll(struct file_reader *file);
bool looks_like_tfrecord(const struct input *input);
/* Sets the input's `has_quoted_tsv`. */
void detect_tsv_quoting(struct file_reader *file);
/* Takes the text and label from `record`, by the file's `columns`. */
void fill_row(struct file_reader *file, struct row *row);
void append_item(byte_array *list, const char *item);
