/* CoNLL and CoNLL-U: a word on each line, and a blank line after each sentence. */
#include "formats/formats.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_COLUMNS = 32, CONLLU_COLUMNS = 10, CONLLU_WORD = 1, CONLLU_TAG = 3 };

/* Splits at tabs if the line has any, and otherwise at spaces. */
static size_t split_line(char *line, char **fields) {
    const char *separators = strchr(line, '\t') ? "\t" : " ";
    size_t count = 0;
    for (char *rest, *field = strtok_r(line, separators, &rest); field && count < MOST_COLUMNS;
         field = strtok_r(NULL, separators, &rest))
        fields[count++] = trim(field);
    return count;
}

static void unquote(char *field) {
    if (*field != '"')
        return;
    char *to = field;
    for (const char *from = field + 1; *from && (*from != '"' || *++from);)
        *to++ = *from++;
    *to = '\0';
}

/* "#" can be a word too. A line that starts with "# " is a comment if it has no tab, and either has
 * an '=' or goes on with "new", as "# newdoc" does. */
static bool is_comment(const char *line) {
    const char *space = strchr(line, ' ');
    return !strncmp(line, "# ", 2) && !strchr(line, '\t') &&
           (strchr(line, '=') || !strncmp(space + 1, "new", 3));
}

static bool add_word(struct file_reader *file, char *line, struct error *error) {
    char *fields[MOST_COLUMNS];
    size_t count = split_line(line, fields), *expected = &file->columns.count;
    for (size_t i = 0; file->input->has_quoted_tsv && i < count; i++)
        unquote(fields[i]);
    bool is_first = *expected == 0;
    bool is_conllu = count == CONLLU_COLUMNS && strchr("0123456789", *fields[0]);
    if (is_conllu && strpbrk(fields[0], "-.")) /* a range of words, or an empty one */
        return true;
    size_t word = file->dataset->text[0].number ? file->dataset->text[0].number - 1
                  : is_conllu                   ? CONLLU_WORD
                                                : 0;
    size_t tag = file->dataset->label.number ? file->dataset->label.number - 1
                 : is_conllu                 ? CONLLU_TAG
                                             : count - 1;
    *expected = *expected ? *expected : count;
    if (count != *expected || word >= count ||
        (file->request.needs_labels && (tag >= count || tag == word)))
        return fail(error, "%s:%zu: expected a word and its tag in %zu columns, found %zu",
                    file->input->name, file->record.line, *expected > 1 ? *expected : 2, count);
    if (is_first && tag < count && tag != word && file->dataset->header != GINC_NO_HEADER &&
        (file->dataset->header == GINC_HAS_HEADER || names_word_and_tag(fields[word], fields[tag])))
        return true;
    append_item(&file->fields[0], fields[word]);
    if (file->request.needs_labels)
        append_item(&file->fields[1], fields[tag]);
    return true;
}

static enum read_result next_sentence(struct file_reader *file, struct row *row,
                                      struct error *error) {
    if (file->request.kind != ROWS_OF_WORDS || file->dataset->text[0].name ||
        file->dataset->label.name) {
        fail(error, "%s: CoNLL is for TokenClassification, and its columns have no names",
             row->path);
        return READ_FAILED;
    }
    file->fields[0].count = file->fields[1].count = 0;
    enum read_result result;
    while ((result = read_record(file->input, '\n', &file->record, error)) == READ_OK) {
        char *line = trim(record_field(&file->record, 0));
        bool is_break = !*line || !strncmp(line, "-DOCSTART-", 10);
        if (is_break && file->fields[0].count)
            break;
        if (is_break || is_comment(line))
            continue;
        row->line = row->line ? row->line : file->record.line;
        if (!add_word(file, line, error))
            return READ_FAILED;
    }
    row->text[0] = file->fields[0].items;
    row->label = file->fields[1].items;
    return result == READ_ENDED && file->fields[0].count ? READ_OK : result;
}

/* Rows of single words suggest CoNLL, since in a table of sentences most rows have a space. */
bool looks_like_conll(struct file_reader *file) {
    struct input *ahead = input_preview(file->input);
    struct record record = {0};
    struct error ignored;
    size_t words = 0, others = 0, breaks = 0;
    while (read_record(ahead, '\n', &record, &ignored) == READ_OK) {
        const char *line = trim(record_field(&record, 0));
        if (!*line)
            breaks += words > 0;
        else if (strchr(line, '\t') && !strchr(line, ' '))
            words++;
        else
            others += !is_comment(line);
    }
    record_free(&record);
    free(ahead);
    return breaks && words > others;
}

void open_conll(struct file_reader *file) {
    detect_tsv_quoting(file);
    file->next = next_sentence;
}
