/* rows.h: a data set as typed rows, whatever its files' format. The compiler reads them to settle
 * what the data means, and the program to make examples. */
#pragma once

#include "formats/records.h"
#include "ginc/program.h"
#include "support/files.h"

/* What a task wants of each row. */
enum row_kind {
    ROWS_OF_TEXT,
    ROWS_WITH_LABELS,
    ROWS_OF_WORDS,
    ROWS_OF_QUESTIONS,
    ROWS_WITH_TARGETS
};

enum label_type {
    CLASS_OR_CLASSES, /* as the data has it */
    ONE_CLASS,
    SET_OF_CLASSES,
    MULTI_HOT, /* a set of classes, written as a 0 or 1 for each */
    NUMBERS,
    TAGS,
    ANSWERS,
    ATTRIBUTES, /* of entities, each as "name=value" */
    RELATIONS,
};

/* Strings end to end, each with its NUL. `first` is null if there is no list, not if it is empty.
 */
struct text_list {
    const char *first;
    size_t count, bytes;
};

const char *next_text(const char *text);
#define FOR_EACH_TEXT(text, list)                                                                  \
    for (const char *text = (list).first; text && text < (list).first + (list).bytes;              \
         text = next_text(text))

/* A conversation is strings end to end, each one of these letters and then a content. */
enum chat_role {
    SYSTEM_TURN = 's',
    USER_TURN = 'u',
    ASSISTANT_TURN = 'a',
    GIVEN_ASSISTANT_TURN = 'g', /* part of the prompt, so it is not learned */
    REASONING = 'r',            /* of the assistant's turn that follows */
};

void append_turn(byte_array *turns, size_t *count, enum chat_role role, const char *content);

struct id_span {
    const int32_t *first;
    size_t count;
};

/* The words from `start` up to `end`. The mentions of one concept have the first one's index. */
struct entity {
    int32_t start, end, concept;
};

/* Of an attribute, its entity. Of a relation, the concepts of its head and of its tail. */
struct label_owner {
    int32_t first, second;
};

/* What a row of words says of its spans. */
struct annotations {
    bool has_entities; /* even if it is a list of none */
    bool marks_tokens; /* each is one word of its mention, as in SACAR's documents */
    const struct entity *entities;
    const struct label_owner *owners; /* by label, if those are attributes or relations */
    const int32_t *sentence_starts;   /* rising indexes of words */
    size_t entity_count, sentence_count;
};

/* Valid until the next row is read. */
struct row {
    const char *text[2];        /* for questions: the question and its context */
    const char *target;         /* the text to produce; may be null */
    struct text_list negatives; /* texts after the first two */
    struct text_list turns;     /* of a conversation; `text` is its last query */
    struct text_list words;     /* to tag. Raw text to predict on has none. */
    struct text_list labels;    /* classes, tags or answers, or the numbers as they were written */
    const float *values;        /* those numbers */
    bool has_label_list;        /* rather than a single label */
    size_t hot_width;      /* of a multi-hot vector, whose labels are the indexes of its ones */
    const json_t *classes; /* all of them in order, if the file names them; else null */

    const char *id;       /* of a question; may be null */
    int64_t answer_start; /* of the first answer, in characters */
    bool is_line; /* of a plain text file: it has its line end, and is no document of its own */

    /* A row that comes as tokens has no text. Its numbers are its ids, then its positions and the
     * ids that were masked there. */
    const int32_t *numbers;
    uint32_t id_count, position_count, second_type_from;

    /* For T5X's tasks: the text's and the target's ids, where a file has those. The text is then
     * "". */
    struct id_span given_ids[2];

    struct annotations annotations;
    bool lacks_labels; /* for the head that it is read for */
    size_t number;     /* among all the data set's rows, from 0 */

    json_t *kept; /* the request's columns, by name */
    const char *path;
    size_t line;
};

struct row_request {
    enum row_kind kind;
    bool needs_labels, needs_targets;
    bool needs_entities; /* even without labels */
    bool keeps_line_ends;
    bool is_t5x;       /* a TextTask's templates choose the columns */
    bool takes_groups; /* two texts or more, with or without a score; see groups.c */
    bool takes_conversations, chats_by_pairs; /* the second as in struct ginc_task */
    bool is_to_embed;                         /* predict has --text to choose the column */
    bool takes_ids; /* a column may hold them, and a TFRecord's features are columns */
    enum label_type label_type;
    const char *const *labels; /* the model's, if they are known yet */
    size_t label_count;
    const char *const *kept;
    size_t kept_count;
};

struct span_doubts {
    size_t overlapping, misquoted; /* entities */
    size_t nested;                 /* attributes */
    size_t by_id;                  /* relations that would fit their entities' ids too */
};

/* What examples could not hold of their rows' words and entities. */
struct lost_spans {
    size_t cut, past_limit;        /* entities */
    size_t parted, self, repeated; /* relations */
    size_t unknown_words;
};

/* For people. It holds no pointer, so it can be stored with cached examples. */
struct reading_report {
    char columns[640]; /* the first file's format, and the columns that were taken and left */
    char unread[256];  /* the columns of running text that a guess left out; may be empty */
    char first_fault[256];
    size_t skipped, malformed; /* rows, under skip_labels and bad_rows */
    size_t blank;              /* rows with a label, but no text */
    size_t overflowing;        /* rows that fill a column with no name */
    size_t gaps;               /* blank lines that may have been empty cells */
    size_t unlabelled;         /* rows that a head leaves out */
    struct span_doubts doubts;
    struct lost_spans lost;
};

/* What a reader should be told beside `columns`. The caller frees them with free_paths. */
path_list list_reading_notes(const struct reading_report *report);

struct row_reader;

/* Relative paths start from `data_dir`, which may be null. */
struct row_reader *rows_open(const struct ginc_dataset *dataset, const char *data_dir,
                             struct row_request request, struct error *error);
/* One text on each line of standard input, or two with a tab between them. The template may be
 * null. */
struct row_reader *rows_open_stdin(size_t text_count, const char *line_template,
                                   struct error *error);
void rows_close(struct row_reader *reader);
/* A file with no rows is an error. */
enum read_result rows_next(struct row_reader *reader, struct row *row, struct error *error);
/* Opens each remaining file, and reads no further than settling it takes. */
bool rows_skim(struct row_reader *reader, struct error *error);
bool rows_would_wait(struct row_reader *reader);
const struct reading_report *rows_report(const struct row_reader *reader);
/* After the last row: the values of Dataset's parameters on which all the files agree. */
const json_t *rows_settings(const struct row_reader *reader);

/* Whether the data set's files settled that parameter, and not the config. */
bool is_detected(const struct ginc_dataset *dataset, const char *parameter);

/* With its patterns and folders expanded, each in sorted order. Any files of targets come last. */
bool list_files(const struct ginc_dataset *dataset, const char *data_dir, path_list *paths,
                struct error *error);

/* Whether the text is a plain decimal number, such as 1, -0.5 or 1e3. `value` may be null. */
bool parse_decimal(const char *text, double *value);
/* A list, tuple, set or dict as Python, numpy or JSON prints it; or null. Numbers and truth values
 * become strings, and so keep their spelling. */
json_t *parse_literal(const char *text);

/* line_pairs.c */
bool is_blank(const char *text);
/* `pattern` may be null. */
bool has_one_placeholder(const char *pattern);
/* Returns the line inside such a template, in `text`. With `may_be_filled`, a line that has the
 * template's own words around it already stays as it is. */
const char *fill_template(const char *pattern, const char *line, bool may_be_filled,
                          byte_array *text);
