/* CoNLL and CoNLL-U: a word on each line, and a blank line after each sentence. */
#include "formats/formats.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_COLUMNS = 32, CONLLU_COLUMNS = 10, CONLLU_WORD = 1, CONLLU_TAG = 3 };

struct fields {
    char *items[MOST_COLUMNS];
    size_t count;
};

static void unquote(char *field) {
    size_t length = strlen(field);
    if (length < 2 || *field != '"' || field[length - 1] != '"')
        return;
    char *to = field;
    for (const char *from = field + 1; *from && (*from != '"' || *++from);)
        *to++ = *from++;
    *to = '\0';
}

/* Splits a copy of the line at tabs if it has any, and otherwise at spaces. A run of them is one
 * separator, unless the line is then too short: that is how a blank word looks. */
static struct fields split_line(struct file_reader *file, const char *line) {
    struct fields fields = {0};
    for (int keeps_empty = 0; keeps_empty <= 1; keeps_empty++) {
        file->scratch.count = fields.count = 0;
        append_bytes(&file->scratch, line, strlen(line));
        char *rest = keeps_empty ? file->scratch.items : trim(file->scratch.items);
        const char *separator = strchr(rest, '\t') ? "\t" : " ";
        rest += keeps_empty && *separator == ' ' && !strncmp(rest, "  ", 2);
        for (char *field; fields.count < MOST_COLUMNS && (field = strsep(&rest, separator));)
            if (*field || (keeps_empty && rest))
                fields.items[fields.count++] = trim(field);
        if (fields.count >= file->columns.count)
            break;
    }
    for (size_t i = 0; file->input->has_quoted_tsv && i < fields.count; i++)
        unquote(fields.items[i]);
    return fields;
}

static bool is_break(const char *line) {
    line += strspn(line, " \t");
    return !*line || !strncmp(line, "-DOCSTART-", 10);
}

/* "#" can be a word too, unless the words are numbered. So a comment must show itself: by an '=' or
 * "new", as in "# newdoc"; by a space in a file of tabs; or, before a sentence, by its width. */
static bool is_comment(struct file_reader *file, const char *line, bool is_in_sentence) {
    line += strspn(line, " ");
    if (*line != '#' || file->conll.is_numbered)
        return *line == '#';
    const char *rest = line + strspn(line, "#"), *tab = strchr(line, '\t');
    if (*rest == ' ' &&
        (tab ? rest + strspn(rest, " ") < tab : strchr(line, '=') || !strncmp(rest + 1, "new", 3)))
        return true;
    return !is_in_sentence && file->columns.count && strchr(" \t", *rest) &&
           split_line(file, line).count != file->columns.count;
}

static bool is_entity_tag(const char *tag) {
    return !strcmp(tag, "O") || (*tag && strchr("BIESLUM", *tag) && tag[1] == '-' && tag[2]);
}

struct survey {
    size_t width; /* of the first word's line */
    size_t lines, agreeing, breaks, tabbed;
    size_t counted, follow_on; /* lines that start with their number, and those past the first */
    size_t entity_tags[MOST_COLUMNS], distinct_last;
};

/* Lines that start with '#' are left out, as they may be comments. */
static struct survey survey_lines(struct file_reader *file) {
    struct input *ahead = input_preview(file->input);
    struct record record = {0};
    struct error ignored;
    struct survey survey = {0};
    json_t *last_fields = json_object();
    long number = -1;
    while (read_record(ahead, '\n', &record, &ignored) == READ_OK) {
        char *line = record_field(&record, 0), *end;
        survey.breaks += is_break(line) && survey.lines;
        number = is_break(line) ? -1 : number;
        if (is_break(line) || line[strspn(line, " ")] == '#')
            continue;
        struct fields fields = split_line(file, line);
        if (!fields.count)
            continue;
        if (!survey.width && (fields.count > 1 || !strchr(line, '\t')))
            survey.width = fields.count;
        survey.lines++;
        survey.agreeing += fields.count == survey.width;
        survey.tabbed += strchr(trim(line), '\t') && !strchr(trim(line), ' ');
        for (size_t i = 0; i < fields.count; i++)
            survey.entity_tags[i] += is_entity_tag(fields.items[i]);
        json_object_set_new_nocheck(last_fields, fields.items[fields.count - 1], json_null());
        long own = strtol(fields.items[0], &end, 10);
        bool is_number = end > fields.items[0] && own >= 0,
             is_range = is_number && *end && strchr("-.", *end);
        bool follows = is_number && !*end && number >= 0 && own - 1 == number;
        survey.counted += is_range || follows || (is_number && !*end && own <= 1);
        survey.follow_on += follows;
        number = is_number && !*end ? own : number;
    }
    survey.distinct_last = json_object_size(last_fields);
    json_decref(last_fields);
    record_free(&record);
    free(ahead);
    return survey;
}

static bool is_most(size_t part, size_t whole) {
    return part && 4 * part >= 3 * whole;
}

/* Rows of single words suggest CoNLL, since in a table of sentences most rows have a space. */
bool looks_like_conll(struct file_reader *file) {
    struct survey survey = survey_lines(file);
    return survey.breaks && 2 * survey.tabbed > survey.lines;
}

bool looks_like_spaced_conll(struct file_reader *file) {
    struct survey survey = survey_lines(file);
    if (survey.width < 2 || !is_most(survey.agreeing, survey.lines))
        return false;
    for (size_t i = 1; i < survey.width; i++)
        if (is_most(survey.entity_tags[i], survey.lines))
            return true;
    return survey.breaks && survey.lines > survey.breaks + 1 &&
           (2 * survey.distinct_last <= survey.lines || is_most(survey.counted, survey.lines));
}

static bool add_word(struct file_reader *file, const char *line, struct error *error) {
    struct fields fields = split_line(file, line);
    size_t *expected = &file->columns.count, word = file->conll.word, tag = file->conll.tag;
    bool is_first = !file->conll.has_begun;
    file->conll.has_begun = true;
    if (file->conll.is_conllu && fields.count == CONLLU_COLUMNS && strpbrk(fields.items[0], "-."))
        return true; /* a range of words, or an empty one */
    if (fields.count != *expected || word >= fields.count ||
        (file->request.needs_labels && (tag >= fields.count || tag == word)))
        return bad_row(file, error, "expected a word and its tag in %zu columns, found %zu",
                       *expected > 1 ? *expected : 2, fields.count);
    if (is_first && tag < fields.count && tag != word && file->dataset->header != GINC_NO_HEADER &&
        (file->dataset->header == GINC_HAS_HEADER ||
         names_word_and_tag(fields.items[word], fields.items[tag]))) {
        file->columns.has_header = true;
        return true;
    }
    list_add(&file->words, fields.items[word], strlen(fields.items[word]));
    if (file->request.needs_labels)
        list_add(&file->labels, fields.items[tag], strlen(fields.items[tag]));
    return true;
}

/* A malformed line spoils its whole sentence. */
static enum read_result next_sentence(struct file_reader *file, struct row *row,
                                      struct error *error) {
    list_clear(&file->words);
    list_clear(&file->labels);
    bool ok = true;
    enum read_result result;
    while ((result = read_record(file->input, '\n', &file->record, error)) == READ_OK) {
        const char *line = record_field(&file->record, 0);
        if (is_break(line) && (file->words.count || !ok))
            break;
        if (!ok || is_break(line) || is_comment(file, line, file->words.count))
            continue;
        file->line = file->record.line;
        row->line = row->line ? row->line : file->line;
        ok = add_word(file, line, error);
    }
    file->is_bad_row = !ok && result != READ_FAILED;
    if (!ok || result == READ_FAILED || !file->words.count)
        return ok ? result : READ_FAILED;
    row->words = list_view(&file->words);
    file->line = row->line;
    return !file->request.needs_labels || finish_labels(file, row, error) ? READ_OK : READ_FAILED;
}

/* After a column of numbers come the words. The tags are then the first column that has entities',
 * since annotators or nested entities may follow. */
static bool settle_conll(struct file_reader *file, struct error *error) {
    const struct ginc_dataset *dataset = file->dataset;
    struct survey survey = survey_lines(file);
    size_t width = file->columns.count = survey.width ? survey.width : 2;
    bool is_counted = is_most(survey.counted, survey.lines);
    file->conll.is_conllu = width == CONLLU_COLUMNS && is_counted;
    file->conll.is_numbered =
        file->conll.is_conllu || (is_counted && survey.follow_on && dataset->text[0].number != 1 &&
                                  width >= 2 && !is_most(survey.entity_tags[1], survey.lines) &&
                                  (width > 2 || !file->request.needs_labels));
    size_t word = file->conll.is_numbered ? CONLLU_WORD : 0,
           tag = file->conll.is_conllu ? CONLLU_TAG : width - 1;
    if (width > 1 && !dataset->text[0].number && !dataset->label.number &&
        is_most(survey.entity_tags[0], survey.lines) &&
        !is_most(survey.entity_tags[tag], survey.lines)) {
        word = 1; /* the tag comes first, as in MIT's corpora */
        tag = 0;
    }
    if (file->conll.is_numbered && !file->conll.is_conllu && width > 3 &&
        !dataset->text[0].number) {
        for (tag = 2; tag < width && !is_most(survey.entity_tags[tag], survey.lines);)
            tag++;
        if (tag == width && !dataset->label.number && file->request.needs_labels)
            return fail(error,
                        "%s: the first column numbers the words, and any of the last %zu could be "
                        "the tags; set Dataset.text and Dataset.label to their indexes, from 0",
                        file->path, width - 2);
    }
    file->conll.word = dataset->text[0].number ? dataset->text[0].number - 1 : word;
    file->conll.tag = dataset->label.number ? dataset->label.number - 1 : tag;
    file->columns.text_count = 1;
    file->columns.label_type = TAGS;
    APPEND(file->columns.text[0].columns, file->conll.word);
    if (file->request.needs_labels)
        APPEND(file->columns.labels, file->conll.tag);
    return true;
}

bool open_conll(struct file_reader *file, struct error *error) {
    const struct ginc_dataset *dataset = file->dataset;
    if (file->request.kind != ROWS_OF_WORDS || dataset->text[0].name || dataset->label.name)
        return fail(error, "%s: CoNLL is for TokenClassification, and its columns have no names",
                    file->path);
    if (dataset->more_label_count || dataset->text[1].number)
        return fail(error, "%s: Dataset.text and Dataset.label must each be one column of CoNLL",
                    file->path);
    detect_tsv_quoting(file);
    file->next = next_sentence;
    return settle_conll(file, error);
}
