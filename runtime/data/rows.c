#include "data/rows.h"

#include "support/files.h"

#include <stdlib.h>
#include <string.h>

static char detect_separator(const struct ginc_dataset *dataset, const struct input *input) {
    if (dataset->format)
        return strcmp(dataset->format, "tsv") ? ',' : '\t';
    bool has_tab = false, has_comma = false;
    size_t i = input->at;
    while (i < input->end && (input->buffer[i] == '\n' || input->buffer[i] == '\r'))
        i++;
    for (; i < input->end && input->buffer[i] != '\n' && input->buffer[i] != '\r'; i++) {
        has_tab |= input->buffer[i] == '\t';
        has_comma |= input->buffer[i] == ',';
    }
    const char *extension = strrchr(dataset->path, '.');
    if (extension && !strcasecmp(extension, ".csv"))
        return has_tab && !has_comma ? '\t' : ',';
    bool is_named_tsv = extension && !strcasecmp(extension, ".tsv");
    return has_tab || is_named_tsv || !has_comma ? '\t' : ',';
}

static bool is_blank(const struct record *record) {
    for (size_t i = 0; i < record->starts.count; i++) {
        const char *field = record_field(record, i);
        if (field[strspn(field, " \t")])
            return false;
    }
    return true;
}

static enum read_result next_record(struct row_reader *reader, struct error *error) {
    enum read_result result;
    do
        result = read_record(reader->input, reader->separator, &reader->record, error);
    while (result == READ_OK && !reader->is_plain_text && is_blank(&reader->record));
    return result;
}

struct row_reader *rows_open(const struct ginc_dataset *dataset, const char *data_dir,
                             bool needs_label, struct error *error) {
    char *path = join_path(data_dir, dataset->path);
    struct input *input = input_open(path, error);
    free(path);
    if (!input)
        return NULL;
    struct row_reader *reader = allocate(1, sizeof *reader);
    *reader =
        (struct row_reader){input, detect_separator(dataset, input), .needs_label = needs_label};
    const char *extension = strrchr(dataset->path, '.');
    bool is_table = extension && (!strcasecmp(extension, ".csv") || !strcasecmp(extension, ".tsv"));
    if (dataset->format ? !strcmp(dataset->format, "text") : !needs_label && !is_table) {
        reader->separator = '\n';
        reader->columns = (struct columns){.count = 1, .text_count = 1};
        reader->is_plain_text = reader->keeps_line_ends = true;
        if (!needs_label)
            return reader;
        fail(error, "%s: plain text has no labels", input->name);
        rows_close(reader);
        return NULL;
    }
    enum read_result result = next_record(reader, error);
    if (result == READ_ENDED)
        fail(error, "%s: the file is empty", input->name);
    if (result != READ_OK || !find_columns(dataset, input->name, &reader->record, needs_label,
                                           &reader->columns, error)) {
        rows_close(reader);
        return NULL;
    }
    reader->holds_first_row = !reader->columns.has_header;
    return reader;
}

struct row_reader *rows_open_stdin(size_t text_count, struct error *error) {
    struct row_reader *reader = allocate(1, sizeof *reader);
    *reader = (struct row_reader){
        .input = input_open(NULL, error),
        .separator = text_count == 2 ? '\t' : '\n',
        .columns = {.count = text_count, .text_count = text_count, .text = {0, 1}},
        .is_plain_text = true,
    };
    return reader;
}

void rows_close(struct row_reader *reader) {
    input_close(reader->input);
    record_free(&reader->record);
    free(reader->line.items);
    free(reader);
}

static bool fill_row(struct row_reader *reader, struct row *row, struct error *error) {
    const struct record *record = &reader->record;
    const struct columns *columns = &reader->columns;
    *row = (struct row){.path = reader->input->name, .line = record->line};
    if (record->starts.count != columns->count) {
        bool has_stray_comma = reader->separator == ',' && record->starts.count > columns->count;
        return fail(error, "%s:%zu: expected %zu %s-separated fields, found %zu%s", row->path,
                    row->line, columns->count, reader->separator == ',' ? "comma" : "tab",
                    record->starts.count, has_stray_comma ? "; quote text that holds a comma" : "");
    }
    for (size_t i = 0; i < columns->text_count; i++)
        row->text[i] = record_field(record, (size_t)columns->text[i]);
    if (reader->keeps_line_ends) {
        reader->line.count = 0;
        append_bytes(&reader->line, row->text[0], strlen(row->text[0]));
        append_bytes(&reader->line, "\n", reader->input->line > row->line);
        row->text[0] = reader->line.items;
        row->is_line = true;
    }
    if (!reader->needs_label)
        return true;
    row->label = trim(record_field(record, (size_t)columns->label));
    return *row->label || fail(error, "%s:%zu: the label is empty", row->path, row->line);
}

enum read_result rows_next(struct row_reader *reader, struct row *row, struct error *error) {
    enum read_result result = reader->holds_first_row ? READ_OK : next_record(reader, error);
    reader->holds_first_row = false;
    if (result == READ_ENDED && reader->rows == 0 && !reader->is_plain_text) {
        fail(error, "%s: the file has a header but no rows", reader->input->name);
        return READ_FAILED;
    }
    if (result != READ_OK)
        return result;
    reader->rows++;
    return fill_row(reader, row, error) ? READ_OK : READ_FAILED;
}
