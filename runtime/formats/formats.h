/* formats.h: the readers of one file. A format with columns gives records, and shares the code that
 * settles their meaning and turns their cells into a row. The others give rows themselves. */
#pragma once

#include "formats/columns.h"

enum { ROWS_SAMPLED = 500 };

struct list_builder {
    byte_array bytes;
    size_t count;
};

struct file_reader {
    const struct ginc_dataset *dataset; /* what must hold for this file */
    const struct ginc_dataset *usual;   /* what held for the model's own data; may be the same */
    struct row_request request;
    const char *path, *format;
    struct input *input;   /* null for Arrow */
    struct input *targets; /* the second of two files that match line by line, or null */
    const char *target_path, *line_template; /* each may be null */
    struct arrow_file *arrow;                /* null for the rest */
    enum read_result (*next)(struct file_reader *file, struct row *row, struct error *error);

    /* Sets `object` or `record`, and `line`. */
    enum read_result (*next_record)(struct file_reader *file, struct error *error);
    struct record record;
    json_t *object;
    size_t line;
    bool holds_record;     /* one that has been read, but not yet given */
    bool is_bare_template; /* this row put nothing into its text's template */
    bool is_bad_row;       /* the failure was this row's alone, and reading can go on */
    bool has_ended;

    struct record names; /* or the first row, if there is no header */
    json_t *sample;      /* the first records, as objects or as arrays of strings */
    struct columns columns;
    json_t *classes;
    json_t *kept_classes; /* for each kept column, its classes' names or null */

    struct {
        char separator;
        size_t width;       /* with the unnamed columns at the end */
        size_t overflowing; /* rows that fill those */
        size_t gaps;        /* blank lines before a row, in a table of one column to predict */
        size_t empty_rows;  /* that are still to be given, before `record` */
        bool is_empty_row, awaits_turn;
        bool follows_blank, has_blanks;
        bool has_decimal_comma, may_have_thousands; /* in the targets so far: "1,5" and "1.500" */
    } table;
    struct {
        /* Appends to `queue`. */
        enum read_result (*read)(struct file_reader *file, struct error *error);
        json_t *queue; /* of [line, object], or [line, message, is_bad_row] for a failure */
        size_t given, count, bytes;
        bool is_in_array, has_one_on_each_line;
    } objects;
    struct {
        bool is_numbered, is_conllu, has_begun;
        size_t word, tag;
    } conll;

    /* What the row at hand points to. */
    byte_array texts[3], scratch;
    struct list_builder words, labels;
    ARRAY(float) values;
    ARRAY(int32_t) numbers, given_ids[2];
    ARRAY(struct entity) entities;
    ARRAY(struct label_owner) owners;
    ARRAY(int32_t) sentence_starts;
    struct span_doubts *doubts; /* the reader's */
    json_t *kept;
};

static inline bool is_for_prediction(const struct file_reader *file) {
    return !file->request.needs_labels && !file->request.needs_targets &&
           !file->request.keeps_line_ends && !file->request.is_t5x;
}

/* sources.c */
struct source_file {
    char *path, *target_path; /* the second may be null */
    bool is_document;         /* one row, whose class is the name of its folder */
};
typedef ARRAY(struct source_file) source_list;
bool list_sources(const struct ginc_dataset *dataset, const char *data_dir, source_list *sources,
                  struct error *error);
void free_sources(source_list *sources);

/* detect.c: opens the file with the reader for its format, and settles it. */
bool open_file(struct file_reader *file, bool is_document, struct error *error);

/* Each sets `next`. A separator of 0 is detected. */
bool open_table(struct file_reader *file, char separator, struct error *error);
bool open_lines(struct file_reader *file, struct error *error);
bool open_json(struct file_reader *file, struct error *error);
bool open_arrow(struct file_reader *file, struct error *error);
bool open_fasttext(struct file_reader *file, struct error *error);
bool open_document(struct file_reader *file, struct error *error);
bool open_conll(struct file_reader *file, struct error *error);
bool open_line_pairs(struct file_reader *file, const char *target_path, struct error *error);
void open_tfrecord(struct file_reader *file);                            /* with BERT's features */
bool open_named_features(struct file_reader *file, struct error *error); /* a TFRecord file too */

bool looks_like_table(struct file_reader *file);
bool looks_like_fasttext(struct file_reader *file);
/* Whether the rows are single words, with tabs between columns and blank lines between sentences.
 */
bool looks_like_conll(struct file_reader *file);
/* The same with any spaces between the columns, where the last column holds tags. */
bool looks_like_spaced_conll(struct file_reader *file);
bool looks_like_tfrecord(const struct input *input);

/* table_layout.c */
struct table_layout {
    char separator;
    bool has_known_header;
    size_t title_rows, fields, agreeing; /* rows that have that many fields */
};
struct table_layout guess_layout(struct file_reader *file, char separator);
/* Sets the input's `has_quoted_tsv`. */
void detect_tsv_quoting(struct file_reader *file);
size_t count_filled(const struct record *record);
enum read_result next_filled(struct input *input, char separator, struct record *record,
                             struct error *error);

/* objects.c: for the formats whose records are JSON objects. `objects.read` must be set. */
bool open_objects(struct file_reader *file, struct error *error);
/* Takes over the reference to `object`. */
void queue_object(struct file_reader *file, size_t line, json_t *object);
/* A member by its name, or else by a dotted path; null if there is none. */
json_t *find_member(const json_t *object, const char *name);

/* documents.c: a new row of words from one of SACAR's documents, or a string that says what is
 * wrong with it. Null for any other object. */
json_t *flatten_document(json_t *given);

/* annotations.c */
/* Whether the column's cells are lists of objects. */
bool holds_entities(const struct file_reader *file, size_t column);
/* After the row's words. With entities, it also sets the labels. */
bool fill_annotations(struct file_reader *file, struct row *row, struct error *error);

/* json_shapes.c: queues the rows that one top-level object holds. */
void queue_rows_of(struct file_reader *file, size_t line, json_t *object, bool is_whole_file);

/* cells.c */
struct cell {
    const char *text;   /* if it is text */
    const json_t *json; /* if it came as JSON; both are null if it is missing */
};
struct cell as_cell(const json_t *json);
struct cell cell_at(const struct file_reader *file, size_t column);
struct cell sampled_cell(const struct file_reader *file, size_t row, size_t column);
/* "'name'", or "column 2". The caller frees it. */
char *column_title(const struct file_reader *file, size_t column);
/* Appends text, a number or a truth value. Returns false for anything else. */
bool append_scalar(byte_array *to, struct cell cell);
void list_clear(struct list_builder *list);
void list_add(struct list_builder *list, const char *text, size_t length);
struct text_list list_view(const struct list_builder *list);
/* Adds a list's items, a lone number, or the parts of plain text between any of `separators`. With
 * `may_be_literal`, text may also spell a list. Returns false if the cell is none of these. */
bool list_add_cell(struct list_builder *list, struct cell cell, const char *separators,
                   bool may_be_literal);
bool is_list_literal(const char *text);
/* Fails, with the place, in a way that Dataset.bad_rows can skip. */
bool bad_row(struct file_reader *file, struct error *error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* values.c: the `next` of the formats that have columns. */
enum read_result next_row_of_cells(struct file_reader *file, struct row *row, struct error *error);
/* Sets `*text` to the source's in this record, which may be in `buffer`. */
bool fill_text(struct file_reader *file, const struct text_source *source, byte_array *buffer,
               const char **text, struct error *error);
/* A bad row, since the cell is not what is `wanted`. */
bool refuse_cell(struct file_reader *file, size_t column, const char *wanted, struct error *error);
/* Whether the source is that one cell, and it is a list of integers that stand for tokens. */
bool holds_ids(const struct file_reader *file, const struct text_source *source, struct cell cell);

/* label_values.c */
#define CLASS_SEPARATORS ",;|"
bool fill_labels(struct file_reader *file, struct row *row, struct error *error);
/* Checks and converts the file's `labels`, and gives them to the row. */
bool finish_labels(struct file_reader *file, struct row *row, struct error *error);
/* A whole number, which may be written as text. */
bool read_offset(const json_t *json, int64_t *offset);
/* 0 or 1, however it is spelt; else -1. */
int parse_flag(const char *text);
bool has_skipped_label(const struct ginc_dataset *dataset, struct text_list labels);

/* report.c */
void describe_file(const struct file_reader *file, struct reading_report *report);
/* A new object, with the values of Dataset's parameters that read this file as it has been read. */
json_t *file_settings(const struct file_reader *file);
