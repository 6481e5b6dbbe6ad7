/* CSV, TSV and plain lines, as spreadsheets and people leave them. */
#include "formats/formats.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { LONGEST_TITLE = 10, ROWS_SAMPLED = 500 };

static size_t count_filled(const struct record *record) {
    size_t filled = 0;
    for (size_t i = 0; i < record->starts.count; i++)
        filled += record_field(record, i)[strspn(record_field(record, i), " \t")] != '\0';
    return filled;
}

static enum read_result next_filled(struct input *input, char separator, struct record *record,
                                    struct error *error) {
    enum read_result result;
    do
        result = read_record(input, separator, record, error);
    while (result == READ_OK && count_filled(record) == 0);
    return result;
}

/* What the start of a file looks like, if it is cut at one separator. */
struct guess {
    char separator;
    bool has_known_header;
    size_t title_rows, fields, agreeing; /* rows that have that many fields */
};

static struct guess try_separator(struct file_reader *file, char separator) {
    struct input *ahead = input_preview(file->input);
    struct guess guess = {separator};
    struct record record = {0};
    struct error ignored;
    bool follows_title = true;
    for (size_t row = 0;
         row < ROWS_SAMPLED && next_filled(ahead, separator, &record, &ignored) == READ_OK; row++) {
        /* A header may follow only title rows, which have one cell. So a later row of data that
         * reads like a header is not taken for one. */
        bool may_be_header =
            row == 0 || (follows_title && row <= LONGEST_TITLE && count_filled(&record) > 1);
        if (may_be_header && !(guess.has_known_header && guess.fields > 1) &&
            looks_like_header(file->dataset, &record))
            guess = (struct guess){.separator = separator,
                                   .has_known_header = true,
                                   .title_rows = row,
                                   .fields = record.starts.count};
        else if (row == 0)
            guess.fields = record.starts.count;
        follows_title &= count_filled(&record) == 1 || *record_field(&record, 0) == '#';
        guess.agreeing += record.starts.count == guess.fields;
    }
    record_free(&record);
    free(ahead);
    return guess;
}

static double merit(struct guess guess) {
    return 1e6 * guess.has_known_header + 1e3 * (guess.fields > 1) + (double)guess.agreeing;
}

static struct guess guess_layout(struct file_reader *file, char separator) {
    const char *name = strrchr(file->input->name, '.');
    const char *candidates = name && !strcasecmp(name, ".csv") ? ",;\t|" : "\t,;|";
    struct guess best = try_separator(file, separator ? separator : *candidates);
    while (!separator && *++candidates) {
        struct guess other = try_separator(file, *candidates);
        best = merit(other) > merit(best) ? other : best;
    }
    return best;
}

bool looks_like_table(struct file_reader *file) {
    struct guess guess = guess_layout(file, 0);
    return guess.has_known_header && guess.fields > 1 && guess.agreeing > 1;
}

/* Spreadsheets, pandas and R quote a TSV's fields, while GLUE and most scripts leave a quote as
 * text. Only the whole file can tell which; a pipe has to be judged by its start. */
void detect_tsv_quoting(struct file_reader *file) {
    const char *format = file->dataset->format;
    if (format && !strcmp(format, "tsv"))
        return;
    struct stat status;
    struct error ignored;
    struct input *whole = fstat(file->input->descriptor, &status) == 0 && S_ISREG(status.st_mode)
                              ? input_open(file->input->name, file->dataset->encoding, &ignored)
                              : NULL;
    struct input *start = whole ? NULL : input_preview(file->input);
    file->input->has_quoted_tsv = is_quoted_tsv(whole ? whole : start);
    if (whole)
        input_close(whole);
    free(start);
}

/* Whether the record repeats the header, as it does where files have been concatenated, perhaps
 * each with its byte-order mark. */
static bool repeats(const struct record *record, const struct record *header) {
    bool is_same = header->starts.count > 1 && record->starts.count >= header->starts.count;
    for (size_t i = 0; is_same && i < header->starts.count; i++) {
        const char *field = record_field(record, i), *name = record_field(header, i);
        field += strncmp(field, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
        is_same = !strcmp(field + strspn(field, " "), name + strspn(name, " "));
    }
    return is_same;
}

static bool is_number(const char *text) {
    return *text && !text[strspn(text, "0123456789+-., ")];
}

/* With two columns and no known name, the label is the column that repeats or holds numbers. The
 * first row is data if its label is like the others. Returns -1 if that leaves doubt. */
static int find_unnamed_label(struct file_reader *file) {
    struct input *ahead = input_preview(file->input);
    struct record record = {0};
    struct error ignored;
    bool recurs[2] = {0}, are_numbers[2];
    size_t bytes[2] = {0};
    for (size_t i = 0; i < 2; i++)
        are_numbers[i] = is_number(record_field(&file->record, i));
    for (size_t row = 0;
         row < ROWS_SAMPLED && next_filled(ahead, file->separator, &record, &ignored) == READ_OK;
         row++) {
        bool counts = record.starts.count == 2 && !repeats(&record, &file->record);
        for (size_t i = 0; i < 2 && counts; i++) {
            recurs[i] |= !strcmp(record_field(&record, i), record_field(&file->record, i));
            are_numbers[i] &= is_number(record_field(&record, i));
            bytes[i] += strlen(record_field(&record, i));
        }
    }
    record_free(&record);
    free(ahead);
    int shorter = bytes[1] <= bytes[0];
    return (recurs[shorter] || are_numbers[shorter]) && !are_numbers[!shorter] ? shorter : -1;
}

/* A first row may look like a header only because its label is a word such as "question". */
static int find_label_without_header(struct file_reader *file, bool has_known_name) {
    const struct ginc_dataset *dataset = file->dataset;
    if (file->record.starts.count != 2 || dataset->header == GINC_HAS_HEADER ||
        (has_known_name && (dataset->text[0].name || dataset->label.name)))
        return -1;
    int label = find_unnamed_label(file);
    struct record text = file->record;
    text.starts.items += label == 0;
    text.starts.count = 1;
    return looks_like_header(dataset, &text) ? -1 : label;
}

/* Whether a space follows each separator, as in "text, label". */
static bool is_spaced(const struct record *header) {
    size_t spaced = 0;
    for (size_t i = 1; i < header->starts.count; i++)
        spaced += *record_field(header, i) == ' ';
    return spaced && spaced + 1 == header->starts.count;
}

/* Refuses a table of single words for a task that tags sentences: each word would become a
 * sentence. */
static bool check_sentences(struct file_reader *file, struct error *error) {
    struct input *ahead = input_preview(file->input);
    struct record record = {0};
    struct error ignored;
    size_t column = (size_t)file->columns.text[0], words = 0, rows = 0;
    for (; next_filled(ahead, file->separator, &record, &ignored) == READ_OK; rows++)
        words += column < record.starts.count && !strchr(trim(record_field(&record, column)), ' ');
    record_free(&record);
    free(ahead);
    return rows < 2 || 10 * words < 9 * rows ||
           fail(error,
                "%s: the rows are single words; write a sentence on each, or CoNLL, with a blank "
                "line after each sentence, or else set Dataset.format",
                file->input->name);
}

void fill_row(struct file_reader *file, struct row *row) {
    const struct columns *columns = &file->columns;
    for (size_t i = 0; i < columns->text_count; i++)
        row->text[i] = record_field(&file->record, (size_t)columns->text[i]);
    if (!file->request.needs_labels)
        return;
    row->label = trim(record_field(&file->record, (size_t)columns->label));
    row->has_decimal_comma = file->separator == ';';
}

/* A row may have or omit empty fields after the last named column. */
static bool check_width(const struct file_reader *file, const struct row *row,
                        struct error *error) {
    const struct record *record = &file->record;
    size_t count = record->starts.count, wanted = file->columns.count;
    while (count > wanted && !*record_field(record, count - 1))
        count--;
    const char *name = file->separator == '\t'  ? "tab"
                       : file->separator == ',' ? "comma"
                       : file->separator == ';' ? "semicolon"
                                                : "bar";
    const char *hint = file->request.kind == ROWS_OF_TEXT && file->columns.has_header
                           ? "; if this is plain text, set Dataset.format = 'text'"
                       : file->separator != '\t' && count > wanted
                           ? "; quote text that holds the separator"
                           : "";
    return count == wanted || fail(error, "%s:%zu: expected %zu %s-separated fields, found %zu%s",
                                   row->path, row->line, wanted, name, count, hint);
}

static enum read_result next_table_row(struct file_reader *file, struct row *row,
                                       struct error *error) {
    enum read_result result = file->holds_record
                                  ? READ_OK
                                  : next_filled(file->input, file->separator, &file->record, error);
    file->holds_record = false;
    while (result == READ_OK && repeats(&file->record, &file->header))
        result = next_filled(file->input, file->separator, &file->record, error);
    row->line = file->record.line;
    if (result != READ_OK || !check_width(file, row, error))
        return result == READ_OK ? READ_FAILED : result;
    fill_row(file, row);
    return READ_OK;
}

bool open_table(struct file_reader *file, char separator, struct error *error) {
    struct ginc_dataset settled = *file->dataset;
    struct guess guess = guess_layout(file, separator);
    struct record *first = &file->record;
    file->separator = guess.separator;
    file->next = next_table_row;
    if (file->separator == '\t')
        detect_tsv_quoting(file);
    enum read_result result = READ_OK;
    for (size_t i = 0;
         result == READ_OK && i <= (settled.header == GINC_NO_HEADER ? 0 : guess.title_rows); i++)
        result = next_filled(file->input, file->separator, first, error);
    if (result != READ_OK)
        return result == READ_ENDED && fail(error, "%s: the file is empty", file->input->name);
    while (first->starts.count > 1 && !*record_field(first, first->starts.count - 1) &&
           guess.has_known_header)
        first->starts.count--;

    int label = find_label_without_header(file, guess.has_known_header);
    if (label >= 0) {
        settled.header = GINC_NO_HEADER;
        if (!settled.label.number && !settled.text[0].number)
            settled.label.number = (size_t)label + 1;
    }
    if (!find_columns(&settled, file->input->name, first, file->request.needs_labels,
                      &file->columns, error))
        return false;
    file->holds_record = !file->columns.has_header;
    if (file->columns.has_header) {
        file->input->has_spaced_fields = is_spaced(first);
        file->header = *first;
        *first = (struct record){0};
    }
    return file->request.kind != ROWS_OF_WORDS || !file->request.needs_labels || settled.format ||
           check_sentences(file, error);
}

static enum read_result next_line(struct file_reader *file, struct row *row, struct error *error) {
    enum read_result result = read_record(file->input, file->separator, &file->record, error);
    row->line = file->record.line;
    if (result != READ_OK || !check_width(file, row, error))
        return result == READ_OK ? READ_FAILED : result;
    fill_row(file, row);
    if (file->request.keeps_line_ends) {
        byte_array *line = &file->fields[0];
        line->count = 0;
        append_bytes(line, row->text[0], strlen(row->text[0]));
        append_bytes(line, "\n", file->input->line > row->line);
        row->text[0] = line->items;
        row->is_line = true;
    }
    return READ_OK;
}

void open_lines(struct file_reader *file) {
    file->separator = '\n';
    file->columns = (struct columns){.count = 1, .text_count = 1};
    file->next = next_line;
}
