#include "formats/records.h"

#include <stdlib.h>
#include <string.h>

static bool has_room(const struct record *record) {
    return record->bytes.count <= MAX_RECORD_BYTES;
}

static void add_byte(struct record *record, int c) {
    if (record->bytes.count + 1 >= record->bytes.capacity)
        RESERVE(record->bytes, record->bytes.count + 2);
    record->bytes.items[record->bytes.count++] = (char)c;
}

/* Reads up to and past the closing quote. */
static bool read_quoted(struct input *input, char separator, struct record *record,
                        struct error *error) {
    size_t line = input->line;
    record->has_quotes = true;
    input_next(input);
    while (has_room(record)) {
        int c = input_next(input);
        if (c == END_OF_INPUT)
            return input->failure ||
                   fail(error, "%s:%zu: the quote that opens here is never closed", input->name,
                        line);
        if (c == '"' && input_peek(input) != '"')
            break;
        add_byte(record, c == '"' ? input_next(input) : c);
    }
    if (!has_room(record))
        return fail(error,
                    "%s:%zu: this record is larger than the limit of %d MiB; the quote that opens "
                    "on line %zu may never be closed",
                    input->name, record->line, MAX_RECORD_BYTES >> 20, line);
    int next = input_peek(input);
    if (next == separator || next == '\n' || next == END_OF_INPUT)
        return true;
    fail(error,
         "%s:%zu: text follows the end of a quoted field that opens on line %zu; write a quote "
         "inside one as \"\"",
         input->name, input->line, line);
    /* A stray quote that ran over several lines has taken an unknown number of rows with it. */
    record->is_malformed = input->line == line;
    while (next != '\n' && next != END_OF_INPUT)
        next = input_next(input);
    return false;
}

enum read_result read_record(struct input *input, char separator, struct record *record,
                             struct error *error) {
    record->line = input->line;
    record->starts.count = record->bytes.count = 0;
    record->has_quotes = record->is_malformed = false;
    if (input_peek(input) == END_OF_INPUT)
        return input_check(input, "", 0, record->line, error) ? READ_ENDED : READ_FAILED;
    bool may_quote = separator == '\t' ? input->has_quoted_tsv : separator != '\n';
    int c;
    do {
        APPEND(record->starts, record->bytes.count);
        while (input->has_spaced_fields && record->starts.count > 1 && input_peek(input) == ' ')
            input_next(input);
        if (may_quote && input_peek(input) == '"' && !read_quoted(input, separator, record, error))
            return READ_FAILED;
        while ((c = input_next(input)) != separator && c != '\n' && c != END_OF_INPUT &&
               has_room(record))
            add_byte(record, c);
        add_byte(record, ' '); /* becomes the field's NUL once the text has been checked for them */
    } while (c != '\n' && c != END_OF_INPUT && has_room(record));
    if (!input_check(input, record->bytes.items, record->bytes.count, record->line, error))
        return READ_FAILED;
    for (size_t i = 1; i < record->starts.count; i++)
        record_field(record, i)[-1] = '\0';
    record->bytes.items[record->bytes.count - 1] = '\0';
    return READ_OK;
}

/* A field with both a tab and a line end is more likely to be rows between two stray quotes. */
static bool skip_quoted_field(struct input *input) {
    bool has_tab = false, has_line_end = false;
    for (int c; (c = input_next(input)) != END_OF_INPUT && !(has_tab && has_line_end);) {
        has_tab |= c == '\t';
        has_line_end |= c == '\n';
        if (c != '"')
            continue;
        int next = input_peek(input);
        if (next != '"')
            return next == '\t' || next == '\n' || next == END_OF_INPUT;
        input_next(input);
    }
    return false;
}

bool is_quoted_tsv(struct input *input) {
    bool has_quotes = false;
    for (int before = '\n', c; (c = input_next(input)) != END_OF_INPUT; before = c) {
        if (c == '"' && !((before == '\t' || before == '\n') && skip_quoted_field(input)))
            return false;
        has_quotes |= c == '"';
    }
    return has_quotes;
}

void record_add(struct record *record, const char *field) {
    APPEND(record->starts, record->bytes.count);
    append_bytes(&record->bytes, field, strlen(field) + 1);
}

void record_free(struct record *record) {
    free(record->starts.items);
    free(record->bytes.items);
}

char *trim(char *text) {
    text += strspn(text, " \t\n");
    size_t length = strlen(text);
    while (length && strchr(" \t\n", text[length - 1]))
        text[--length] = '\0';
    return text;
}
