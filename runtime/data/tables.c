/* CSV, TSV and plain lines, as spreadsheets and people leave them. */
#include "data/formats.h"

#include <stdlib.h>
#include <string.h>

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
        /* A title has one cell, so a row of data that reads like a header is not taken for one. */
        bool may_be_header =
            row == 0 || (follows_title && row <= LONGEST_TITLE && count_filled(&record) > 1);
        if (may_be_header && !(guess.has_known_header && guess.fields > 1) &&
            looks_like_header(file->dataset, &record))
            guess = (struct guess){separator, true, row, record.starts.count};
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
        for (size_t i = 0; i < 2 && record.starts.count == 2; i++) {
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

void fill_row(struct file_reader *file, struct row *row) {
    const struct columns *columns = &file->columns;
    for (size_t i = 0; i < columns->text_count; i++)
        row->text[i] = record_field(&file->record, (size_t)columns->text[i]);
    if (!file->request.needs_labels)
        return;
    row->label = trim(record_field(&file->record, (size_t)columns->label));
    row->has_decimal_comma = file->separator == ';';
}

/* Empty fields past the last named column may be there or not. */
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
    return count == wanted ||
           fail(error, "%s:%zu: expected %zu %s-separated fields, found %zu%s", row->path,
                row->line, wanted, name, count,
                file->separator != '\t' && count > wanted ? "; quote text that holds the separator"
                                                          : "");
}

static enum read_result next_table_row(struct file_reader *file, struct row *row,
                                       struct error *error) {
    enum read_result result = file->holds_record
                                  ? READ_OK
                                  : next_filled(file->input, file->separator, &file->record, error);
    file->holds_record = false;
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
    enum read_result result = READ_OK;
    for (size_t i = 0;
         result == READ_OK && i <= (settled.header == GINC_NO_HEADER ? 0 : guess.title_rows); i++)
        result = next_filled(file->input, file->separator, first, error);
    if (result != READ_OK)
        return result == READ_ENDED && fail(error, "%s: the file is empty", file->input->name);
    while (first->starts.count > 1 && !*record_field(first, first->starts.count - 1) &&
           guess.has_known_header)
        first->starts.count--;

    int label =
        first->starts.count == 2 && !guess.has_known_header && settled.header != GINC_HAS_HEADER
            ? find_unnamed_label(file)
            : -1;
    if (label >= 0) {
        settled.header = GINC_NO_HEADER;
        if (!settled.label.number && !settled.text[0].number)
            settled.label.number = (size_t)label + 1;
    }
    if (!find_columns(&settled, file->input->name, first, file->request.needs_labels,
                      &file->columns, error))
        return false;
    file->holds_record = !file->columns.has_header;
    return true;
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
