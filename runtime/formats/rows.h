/* rows.h: a data set as rows, whatever its files' format. The compiler reads them to find the
 * labels, and the program to make examples. */
#pragma once

#include "formats/columns.h"
#include "support/files.h"

/* In a field that is a list, this follows each item. */
#define ITEM_END '\x1F'

/* What a task wants of each row. */
enum row_kind { ROWS_OF_TEXT, ROWS_WITH_LABELS, ROWS_OF_WORDS, ROWS_OF_QUESTIONS };

/* Valid until the next row is read. */
struct row {
    const char *text[2]; /* for questions: the question and its context */
    const char *label;   /* a label, a number, or a list of those, of tags or of answers; or null */
    const char *id;      /* of a question; may be null */
    int64_t answer_start; /* of the first answer, in characters */
    bool is_line; /* of a plain text file: it has its line end, and is no document of its own */
    bool has_decimal_comma;

    /* A row that comes as tokens has no text. Its numbers are its ids, then its positions and the
     * ids that were masked there. */
    const int32_t *numbers;
    uint32_t id_count, position_count, second_type_from;

    json_t *kept;
    const char *path;
    size_t line;
};

struct row_request {
    enum row_kind kind;
    bool needs_labels;
    bool keeps_line_ends;
    const char *const *kept;
    size_t kept_count;
};

struct row_reader;

/* Relative paths start from `data_dir`, which may be null. */
struct row_reader *rows_open(const struct ginc_dataset *dataset, const char *data_dir,
                             struct row_request request, struct error *error);
/* One text on each line of standard input, or two with a tab between them. */
struct row_reader *rows_open_stdin(size_t text_count, struct error *error);
void rows_close(struct row_reader *reader);
/* A file with no rows is an error. */
enum read_result rows_next(struct row_reader *reader, struct row *row, struct error *error);
bool rows_would_wait(struct row_reader *reader);

/* With its patterns expanded, each in sorted order. */
bool list_files(const struct ginc_dataset *dataset, const char *data_dir, path_list *paths,
                struct error *error);

/* Steps through a list's items; or through a plain field's parts, between any of `separators`.
 * Returns false at the end. */
struct item {
    const char *text, *rest;
    size_t length;
    bool is_listed;
};
struct item first_item(const char *field);
bool next_item(struct item *item, const char *separators);
