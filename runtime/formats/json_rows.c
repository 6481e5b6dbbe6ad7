/* JSON Lines, and arrays of objects. */
#include "formats/formats.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static int skip_between_objects(struct file_reader *file) {
    int c;
    while ((c = input_peek(file->input)) != END_OF_INPUT && c &&
           (strchr(" \t\n", c) || strchr(file->objects.is_in_array ? ",]" : "[", c))) {
        file->objects.is_in_array ^= c == '[' || c == ']';
        input_next(file->input);
    }
    return c;
}

/* Copies one object's text, so that only one is in memory at a time. Where bad rows are skipped, a
 * broken line must not take the next ones with it. */
static enum read_result read_object_text(struct file_reader *file, byte_array *text,
                                         struct error *error) {
    struct input *input = file->input;
    int c = skip_between_objects(file);
    file->line = input->line;
    text->count = 0;
    if (c == END_OF_INPUT) {
        bool ok = input_check(input, "", 0, input->line, error) &&
                  (!file->objects.is_in_array ||
                   fail(error, "%s: the file ends within its array", input->name));
        return ok ? READ_ENDED : READ_FAILED;
    }
    bool is_quoted = false, is_escaped = false, is_object = c == '{';
    bool ends_with_line =
        !is_object || (file->dataset->skips_bad_rows && file->objects.has_one_on_each_line);
    long depth = 0;
    do {
        c = input_next(input);
        if (c != END_OF_INPUT)
            append_bytes(text, &(char){(char)c}, 1);
        depth += is_quoted ? 0 : (c == '{') - (c == '}');
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
    } while ((depth > 0 || !is_object) && c != END_OF_INPUT &&
             !((is_quoted || ends_with_line) && c == '\n') && text->count <= MAX_RECORD_BYTES);
    return input_check(input, text->items, text->count, file->line, error) ? READ_OK : READ_FAILED;
}

static long escaped_code(const char *at) {
    char digits[5] = "";
    if (strncmp(at, "\\u", 2) != 0 || strspn(at + 2, "0123456789abcdefABCDEF") < 4)
        return -1;
    return strtol(memcpy(digits, at + 2, 4), NULL, 16);
}

/* Returns where the string ends. */
static const char *mend_string(const char *at, byte_array *to) {
    append_bytes(to, at++, 1);
    while (*at && *at != '"') {
        long code = escaped_code(at);
        bool is_pair =
            code >= 0xD800 && code < 0xDC00 && (escaped_code(at + 6) & ~0x3FFL) == 0xDC00;
        size_t length = is_pair ? 12 : code >= 0 ? 6 : *at == '\\' && at[1] ? 2 : 1;
        bool is_no_character = !is_pair && (code == 0 || (code >= 0xD800 && code < 0xE000));
        append_bytes(to, is_no_character ? "\\ufffd" : at, length);
        at += length;
    }
    append_bytes(to, at, *at != '\0');
    return at + (*at != '\0');
}

static const char *mend_word(const char *at, byte_array *to) {
    size_t length = strcspn(at, " \t\n,:[]{}\"");
    char *word = format_string("%.*s", (int)(length ? length : 1), at), *end;
    errno = 0;
    bool is_huge = llabs(strtoll(word, &end, 10) / 2) && errno == ERANGE && !*end;
    double value;
    bool is_infinite = (parse_decimal(word, &value) && isinf(value)) || !strcmp(word, "NaN") ||
                       !strcmp(word + (*word == '-'), "Infinity");
    append_bytes(to, "\"", is_huge);
    append_bytes(to, is_infinite && !is_huge ? "null" : word,
                 is_infinite && !is_huge ? 4 : strlen(word));
    append_bytes(to, "\"", is_huge);
    free(word);
    return at + (length ? length : 1);
}

/* Python writes what jansson refuses. NaN and infinities become null, an integer past 64 bits
 * becomes a string, and a NUL or half of a surrogate pair becomes U+FFFD. */
static json_t *parse_leniently(const byte_array *text, json_error_t *problem) {
    json_t *json = json_loadb(text->items, text->count, 0, problem);
    if (json)
        return json;
    byte_array mended = {0};
    for (const char *at = text->items; *at;)
        at = *at == '"' ? mend_string(at, &mended) : mend_word(at, &mended);
    json = json_loadb(mended.items, mended.count, 0, problem);
    free(mended.items);
    return json;
}

static enum read_result read_json_object(struct file_reader *file, struct error *error) {
    byte_array *text = &file->record.bytes;
    enum read_result result = read_object_text(file, text, error);
    if (result != READ_OK)
        return result;
    json_error_t problem = {.line = 1, .text = "rows must be objects, with a key for each column"};
    json_t *json = *text->items == '{' ? parse_leniently(text, &problem) : NULL;
    bool is_one_line = !memchr(text->items, '\n', text->count - 1),
         is_first = !file->objects.count++;
    if (!json) {
        file->line += is_one_line || problem.line < 1 ? 0 : (size_t)problem.line - 1;
        bad_row(file, error, "this is not a JSON object: %s", problem.text);
        file->is_bad_row = is_one_line && !file->objects.is_in_array;
        return READ_FAILED;
    }
    file->objects.bytes += text->count;
    if (is_first)
        file->objects.has_one_on_each_line = is_one_line && !file->objects.is_in_array;
    bool is_whole_file = false;
    if (is_first && !file->objects.is_in_array) {
        while (!input_would_wait(file->input) && input_peek(file->input) == '\n')
            input_next(file->input);
        is_whole_file =
            !input_would_wait(file->input) && skip_between_objects(file) == END_OF_INPUT;
    }
    queue_rows_of(file, file->line, json, is_whole_file);
    json_decref(json);
    return READ_OK;
}

bool open_json(struct file_reader *file, struct error *error) {
    file->objects.read = read_json_object;
    return open_objects(file, error);
}
