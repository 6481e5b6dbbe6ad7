#include "formats/columns.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* In each list the first name is preferred. The others rank equally, so two of them are ambiguous.
 */
static const char *const text_names[] = {
    "text", "sentence", "review",    "content",      "document", "tweet",  "message", "comment",
    "body", "question", "utterance", "comment_text", "query",    "tokens", "words",   NULL};
static const char *const label_names[] = {
    "label",     "labels",     "category", "class",      "target",       "intent",
    "sentiment", "quality",    "topic",    "gold_label", "is_duplicate", "polarity",
    "score",     "similarity", "rating",   "tags",       "ner_tags",     NULL};
static const char *const row_number_names[] = {"id", "idx", "index", "", NULL};
static const char *const pair_names[][2] = {{"sentence1", "sentence2"}, {"text1", "text2"},
                                            {"text_a", "text_b"},       {"premise", "hypothesis"},
                                            {"text", "text_pair"},      {"question1", "question2"},
                                            {"question", "sentence"},   {"#1 String", "#2 String"}};

struct search {
    const char *path;
    const struct record *header;
    struct error *error;
};

/* Letter case, spaces, quotes, '_' and '-' do not count. */
static bool is_same_name(const char *a, const char *b) {
    for (;; a++, b++) {
        a += strspn(a, " \"_-");
        b += strspn(b, " \"_-");
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return false;
        if (!*a)
            return true;
    }
}

static ptrdiff_t find_name(const struct record *header, const char *name) {
    for (size_t i = 0; i < header->starts.count; i++)
        if (!strcmp(record_field(header, i), name))
            return (ptrdiff_t)i;
    for (size_t i = 0; i < header->starts.count; i++)
        if (is_same_name(record_field(header, i), name))
            return (ptrdiff_t)i;
    return NO_COLUMN;
}

static bool is_among(const char *name, const char *const *names) {
    while (*names && !is_same_name(name, *names))
        names++;
    return *names;
}

static bool fail_with_names(const struct search *search, const char *problem, const char *binding) {
    byte_array names = {0};
    for (size_t i = 0; i < search->header->starts.count && i < 12; i++) {
        char *name = format_string("%s'%.30s'", i ? ", " : "", record_field(search->header, i));
        append_bytes(&names, name, strlen(name));
        free(name);
    }
    fail(search->error, "%s:%zu: %s among %s; set %s", search->path, search->header->line, problem,
         names.items, binding);
    free(names.items);
    return false;
}

static bool is_given(struct ginc_column column) {
    return column.name || column.number;
}

static bool find_given(const struct search *search, struct ginc_column column, const char *binding,
                       ptrdiff_t *index) {
    size_t count = search->header->starts.count;
    if (!is_given(column))
        return true;
    *index = column.name ? find_name(search->header, column.name) : (ptrdiff_t)column.number - 1;
    if (*index != NO_COLUMN && (size_t)*index < count)
        return true;
    char *problem = column.name ? format_string("no column is named '%s'", column.name)
                                : format_string("there is no column %td (from 0)", *index);
    fail_with_names(search, problem, binding);
    free(problem);
    return false;
}

static bool is_taken(const struct columns *columns, ptrdiff_t index) {
    return index == columns->label || index == columns->text[0] || index == columns->text[1];
}

/* Leaves `*index` alone if no free column has a usual name; false if several have. */
static bool find_usual(const struct record *header, const struct columns *columns,
                       const char *const *names, ptrdiff_t *index) {
    for (int is_first_choice = 1; is_first_choice >= 0; is_first_choice--) {
        ptrdiff_t found = NO_COLUMN;
        for (size_t i = 0; i < columns->count; i++) {
            const char *name = record_field(header, i);
            if (is_taken(columns, (ptrdiff_t)i) ||
                !(is_first_choice ? is_same_name(name, *names) : is_among(name, names)))
                continue;
            if (found != NO_COLUMN)
                return false;
            found = (ptrdiff_t)i;
        }
        if (found != NO_COLUMN) {
            *index = found;
            break;
        }
    }
    return true;
}

static void find_usual_pair(const struct record *header, struct columns *columns) {
    for (size_t i = 0; i < sizeof pair_names / sizeof pair_names[0]; i++) {
        ptrdiff_t first = find_name(header, pair_names[i][0]);
        ptrdiff_t second = find_name(header, pair_names[i][1]);
        if (first != NO_COLUMN && second != NO_COLUMN && !is_taken(columns, first) &&
            !is_taken(columns, second)) {
            columns->text[0] = first;
            columns->text[1] = second;
            return;
        }
    }
}

/* The one column that is neither taken nor a row number. */
static ptrdiff_t find_only_other(const struct record *header, const struct columns *columns) {
    ptrdiff_t found = NO_COLUMN;
    for (size_t i = 0; i < columns->count; i++) {
        if (is_taken(columns, (ptrdiff_t)i) ||
            (columns->has_header && is_among(record_field(header, i), row_number_names)))
            continue;
        if (found != NO_COLUMN)
            return NO_COLUMN;
        found = (ptrdiff_t)i;
    }
    return found;
}

bool looks_like_header(const struct ginc_dataset *dataset, const struct record *first) {
    const char *given[] = {dataset->text[0].name, dataset->text[1].name, dataset->label.name};
    for (size_t i = 0; i < 3; i++)
        if (given[i] && find_name(first, given[i]) != NO_COLUMN)
            return true;
    for (size_t i = 0; i < first->starts.count; i++) {
        const char *name = record_field(first, i);
        if (is_among(name, text_names) || is_same_name(name, label_names[0]))
            return true;
    }
    struct columns pair = {.text = {NO_COLUMN, NO_COLUMN}, .label = NO_COLUMN};
    find_usual_pair(first, &pair);
    return pair.text[0] != NO_COLUMN;
}

bool names_word_and_tag(const char *word, const char *tag) {
    static const char *const words[] = {"word", "token", "form", NULL};
    static const char *const tags[] = {"tag", "ner", "ner_tag", "pos_tag", "upos", NULL};
    return (is_among(word, words) || is_among(word, text_names)) &&
           (is_among(tag, tags) || is_among(tag, label_names));
}

static bool find_by_names(const struct search *search, bool needs_label, struct columns *columns) {
    if (columns->text[0] == NO_COLUMN)
        find_usual_pair(search->header, columns);
    if (columns->text[0] == NO_COLUMN &&
        !find_usual(search->header, columns, text_names, &columns->text[0]))
        return fail_with_names(search, "several columns could be the text", "Dataset.text");
    if (columns->label == NO_COLUMN &&
        !find_usual(search->header, columns, label_names, &columns->label) && needs_label)
        return fail_with_names(search, "several columns could be the label", "Dataset.label");
    return true;
}

bool find_columns(const struct ginc_dataset *dataset, const char *path, const struct record *first,
                  bool needs_label, struct columns *columns, struct error *error) {
    struct search search = {.path = path, .header = first, .error = error};
    *columns = (struct columns){.has_header = dataset->header != GINC_NO_HEADER,
                                .count = first->starts.count,
                                .text = {NO_COLUMN, NO_COLUMN},
                                .label = NO_COLUMN};
    bool has_names = dataset->text[0].name || dataset->label.name;
    if (dataset->header == GINC_DETECT_HEADER && !has_names && !looks_like_header(dataset, first))
        return fail_with_names(&search, "cannot tell whether this is a header, with no usual name",
                               "Dataset.header, Dataset.text and Dataset.label");
    if (!find_given(&search, dataset->text[0], "Dataset.text", &columns->text[0]) ||
        !find_given(&search, dataset->text[1], "Dataset.text", &columns->text[1]))
        return false;
    if (!find_given(&search, dataset->label, "Dataset.label", &columns->label)) {
        columns->label = NO_COLUMN;
        if (needs_label)
            return false;
    }
    if (columns->has_header && !find_by_names(&search, needs_label, columns))
        return false;
    if (columns->text[0] == NO_COLUMN)
        columns->text[0] = find_only_other(first, columns);
    if (columns->text[0] == NO_COLUMN)
        return fail_with_names(&search, "cannot tell which column is the text", "Dataset.text");
    if (needs_label && columns->label == NO_COLUMN)
        columns->label = find_only_other(first, columns);
    if (needs_label && columns->label == NO_COLUMN)
        return fail_with_names(&search, "cannot tell which column is the label", "Dataset.label");
    columns->text_count = columns->text[1] == NO_COLUMN ? 1 : 2;
    return !needs_label ||
           (columns->label != columns->text[0] && columns->label != columns->text[1]) ||
           fail_with_names(&search, "one column is both the text and the label", "Dataset.label");
}
