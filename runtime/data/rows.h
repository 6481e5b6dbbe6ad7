/* rows.h: a data set as rows of text and label, whatever its format. The compiler reads them to
 * find the labels, and the program to make examples. */
#pragma once

#include "data/columns.h"

/* Valid until the next row is read. */
struct row {
    const char *text[2];
    const char *label; /* null unless labels were asked for */
    bool is_line; /* of a plain text file: it has its line end, and is no document of its own */
    const char *path;
    size_t line;
};

struct row_reader {
    struct input *input;
    char separator;
    struct columns columns;
    struct record record;
    byte_array line;
    bool needs_label, is_plain_text, keeps_line_ends, holds_first_row;
    size_t rows;
};

/* A relative path starts from `data_dir`, which may be null. */
struct row_reader *rows_open(const struct ginc_dataset *dataset, const char *data_dir,
                             bool needs_label, struct error *error);
/* One text on each line of standard input, or two with a tab between them. */
struct row_reader *rows_open_stdin(size_t text_count, struct error *error);
void rows_close(struct row_reader *reader);
/* A file with no rows is an error. */
enum read_result rows_next(struct row_reader *reader, struct row *row, struct error *error);
