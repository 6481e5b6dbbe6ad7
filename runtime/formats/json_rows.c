/* JSON Lines, JSON arrays and SQuAD. An object is a row, and the first one's keys are the header.
 */
#include "formats/formats.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Copies one object's text, so that only one is in memory at a time. */
static enum read_result read_object_text(struct file_reader *file, byte_array *text,
                                         struct error *error) {
    struct input *input = file->input;
    int c;
    while ((c = input_peek(input)) != END_OF_INPUT && c &&
           (strchr(" \t\n", c) || strchr(file->is_in_array ? ",]" : "[", c))) {
        file->is_in_array ^= c == '[' || c == ']';
        input_next(input);
    }
    file->record.line = input->line;
    text->count = 0;
    if (c == END_OF_INPUT) {
        bool ok =
            input_check(input, "", 0, input->line, error) &&
            (!file->is_in_array || fail(error, "%s: the file ends within its array", input->name));
        return ok ? READ_ENDED : READ_FAILED;
    }
    bool is_quoted = false, is_escaped = false;
    long depth = 0;
    do {
        c = input_next(input);
        if (c != END_OF_INPUT)
            append_bytes(text, &(char){(char)c}, 1);
        depth += is_quoted ? 0 : (c == '{') - (c == '}');
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
    } while (depth > 0 && c != END_OF_INPUT && !(is_quoted && c == '\n') &&
             text->count <= MAX_RECORD_BYTES);
    return input_check(input, text->items, text->count, file->record.line, error) ? READ_OK
                                                                                  : READ_FAILED;
}

/* Adds the object's rows: itself, or those under SQuAD's `data`, `paragraphs` and `qas`. */
static void flatten(json_t *rows, json_t *object, json_t *context) {
    static const char *const levels[] = {"data", "paragraphs", "qas"};
    context = json_object_get(object, "context") ? json_object_get(object, "context") : context;
    for (size_t level = 0; level < 3; level++) {
        const json_t *children = json_object_get(object, levels[level]);
        if (!json_is_array(children) ||
            (json_array_size(children) ? !json_is_object(json_array_get(children, 0)) : level == 0))
            continue;
        for (size_t i = 0; i < json_array_size(children); i++)
            flatten(rows, json_array_get(children, i), context);
        return;
    }
    if (context)
        json_object_set(object, "context", context);
    json_array_append(rows, object);
}

static enum read_result next_object(struct file_reader *file, json_t **object,
                                    struct error *error) {
    while (file->given == json_array_size(file->pending)) {
        enum read_result result = read_object_text(file, &file->fields[0], error);
        if (result != READ_OK)
            return result;
        json_error_t problem;
        json_t *json = json_loadb(file->fields[0].items, file->fields[0].count, 0, &problem);
        if (!json) {
            fail(error, "%s:%zu: this is not a JSON object: %s", file->input->name,
                 file->record.line + (size_t)problem.line - 1, problem.text);
            return READ_FAILED;
        }
        json_array_clear(file->pending);
        file->given = 0;
        flatten(file->pending, json, NULL);
        json_decref(json);
    }
    *object = json_array_get(file->pending, file->given++);
    return READ_OK;
}

/* Appends a scalar, or if allowed a list of them, as text. Returns false for anything else. */
static bool append_value(byte_array *to, const json_t *value, bool may_be_list) {
    if (json_is_array(value) && may_be_list) {
        for (size_t i = 0; i < json_array_size(value); i++) {
            if (!append_value(to, json_array_get(value, i), false))
                return false;
            append_bytes(to, &(char){ITEM_END}, 1);
        }
        return true;
    }
    if (json_is_string(value)) {
        append_bytes(to, json_string_value(value), json_string_length(value));
    } else if (json_is_number(value) || json_is_boolean(value)) {
        char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
        append_bytes(to, text, strlen(text));
        free(text);
    }
    return json_is_string(value) || json_is_number(value) || json_is_boolean(value);
}

static bool read_header(struct file_reader *file, json_t *object, struct error *error) {
    struct record *header = &file->header;
    const char *key;
    const json_t *value;
    header->line = file->record.line;
    json_object_foreach(object, key, value) {
        APPEND(header->starts, header->bytes.count);
        append_bytes(&header->bytes, key, strlen(key) + 1);
    }
    struct ginc_dataset settled = *file->dataset;
    settled.header = GINC_HAS_HEADER;
    return header->starts.count
               ? find_columns(&settled, file->input->name, header, file->request.needs_labels,
                              &file->columns, error)
               : fail(error, "%s:%zu: the object is empty", file->input->name, header->line);
}

static bool read_fields(struct file_reader *file, json_t *object, struct row *row,
                        struct error *error) {
    if (!file->header.starts.count && !read_header(file, object, error))
        return false;
    struct record *record = &file->record;
    const struct columns *columns = &file->columns;
    record->starts.count = record->bytes.count = 0;
    for (ptrdiff_t i = 0; i < (ptrdiff_t)columns->count; i++) {
        const char *key = record_field(&file->header, (size_t)i);
        bool is_text = i == columns->text[0] || i == columns->text[1];
        APPEND(record->starts, record->bytes.count);
        if ((is_text || (i == columns->label && file->request.needs_labels)) &&
            !append_value(&record->bytes, json_object_get(object, key),
                          !is_text || file->request.kind == ROWS_OF_WORDS))
            return fail(error, "%s:%zu: '%s' is missing or null, or is not %s", row->path,
                        row->line, key, is_text ? "text" : "a label");
        append_bytes(&record->bytes, "", 1);
    }
    fill_row(file, row);
    return true;
}

/* pandas may write 15 as 15.0. */
static bool is_offset(const json_t *json) {
    double number = json_number_value(json);
    return json_is_number(json) && fabs(number) < 0x1p53 && number == trunc(number);
}

/* `answers` is a list of objects, as in SQuAD, or an object of lists, as in Hugging Face's copy. */
static bool read_question(struct file_reader *file, json_t *object, struct row *row,
                          struct error *error) {
    byte_array *id = &file->record.bytes, *texts = &file->fields[1];
    id->count = texts->count = 0;
    row->id = append_value(id, json_object_get(object, "id"), false) ? id->items : NULL;
    row->text[0] = json_string_value(json_object_get(object, "question"));
    row->text[1] = json_string_value(json_object_get(object, "context"));
    const json_t *answers = json_object_get(object, "answers"),
                 *list = json_is_array(answers) ? answers : json_object_get(answers, "text");
    bool ok = row->text[0] && row->text[1] && (!file->request.needs_labels || json_is_array(list));
    append_bytes(texts, "", 0);
    for (size_t i = 0; ok && file->request.needs_labels && i < json_array_size(list); i++) {
        const json_t *answer = json_array_get(list, i),
                     *text = list == answers ? json_object_get(answer, "text") : answer;
        const json_t *start = list == answers
                                  ? json_object_get(answer, "answer_start")
                                  : json_array_get(json_object_get(answers, "answer_start"), i);
        ok = json_is_string(text) && is_offset(start);
        if (ok && i == 0)
            row->answer_start = (int64_t)json_number_value(start);
        if (ok && !json_is_true(json_object_get(object, "is_impossible")))
            append_item(texts, json_string_value(text));
    }
    row->label = file->request.needs_labels ? texts->items : NULL;
    return ok || fail(error,
                      "%s:%zu: the question '%s' lacks its question, context, or answers with text "
                      "and answer_start",
                      row->path, row->line, row->id ? row->id : "");
}

static enum read_result next_json_row(struct file_reader *file, struct row *row,
                                      struct error *error) {
    json_t *object;
    enum read_result result = next_object(file, &object, error);
    row->line = file->record.line;
    if (result != READ_OK)
        return result;
    return (file->request.kind == ROWS_OF_QUESTIONS ? read_question : read_fields)(file, object,
                                                                                   row, error)
               ? READ_OK
               : READ_FAILED;
}

void open_json(struct file_reader *file) {
    file->pending = json_array();
    file->next = next_json_row;
}
