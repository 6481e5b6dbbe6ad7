/* One value of a record, whether it came from a table or as JSON, and the lists made of it. */
#include "formats/formats.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

struct cell as_cell(const json_t *json) {
    return (struct cell){json_string_value(json), json};
}

struct cell cell_at(const struct file_reader *file, size_t column) {
    if (file->object)
        return as_cell(find_member(file->object, record_field(&file->names, column)));
    bool is_there = !file->table.is_empty_row && column < file->record.starts.count;
    return (struct cell){is_there ? record_field(&file->record, column) : ""};
}

struct cell sampled_cell(const struct file_reader *file, size_t row, size_t column) {
    const json_t *record = json_array_get(file->sample, row);
    return as_cell(json_is_array(record) ? json_array_get(record, column)
                                         : find_member(record, record_field(&file->names, column)));
}

char *column_title(const struct file_reader *file, size_t column) {
    const char *name = file->columns.has_header && column < file->names.starts.count
                           ? record_field(&file->names, column)
                           : "";
    return *name ? format_string("'%.40s'", name) : format_string("column %zu", column);
}

bool append_scalar(byte_array *to, struct cell cell) {
    if (cell.text) {
        append_bytes(to, cell.text, strlen(cell.text));
        return true;
    }
    if (!json_is_number(cell.json) && !json_is_boolean(cell.json))
        return false;
    char text[40];
    append_bytes(
        to, text,
        json_dumpb(cell.json, text, sizeof text, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)));
    return true;
}

const char *next_text(const char *text) {
    return text + strlen(text) + 1;
}

void list_clear(struct list_builder *list) {
    list->count = list->bytes.count = 0;
}

void list_add(struct list_builder *list, const char *text, size_t length) {
    append_bytes(&list->bytes, text, length);
    append_bytes(&list->bytes, "", 1);
    list->count++;
}

struct text_list list_view(const struct list_builder *list) {
    return (struct text_list){.first = list->count ? list->bytes.items : "",
                              .count = list->count,
                              .bytes = list->bytes.count};
}

static bool add_scalar(struct list_builder *list, const json_t *json) {
    if (!append_scalar(&list->bytes, as_cell(json)))
        return false;
    list_add(list, "", 0);
    return true;
}

static bool add_items(struct list_builder *list, const json_t *array) {
    for (size_t i = 0; i < json_array_size(array); i++)
        if (!add_scalar(list, json_array_get(array, i)))
            return false;
    return json_is_array(array);
}

/* People also write a set of classes as [a, b] or as 'a', 'b'. */
static void add_parts(struct list_builder *list, const char *text, const char *separators) {
    const char *end = text + strlen(text);
    bool are_classes = strchr(separators, ',');
    text += strspn(text, " ");
    while (end > text && end[-1] == ' ')
        end--;
    if (are_classes && *text == '[' && strchr(text, ']') == end - 1)
        text++, end--;
    for (const char *stop; text < end; text = stop + 1) {
        text += strspn(text, " ");
        stop = text + strcspn(text, separators);
        const char *last = stop = stop < end ? stop : end;
        while (last > text && last[-1] == ' ')
            last--;
        if (are_classes && last - text > 2 && strchr("'\"", *text) && last[-1] == *text)
            text++, last--;
        if (last > text)
            list_add(list, text, (size_t)(last - text));
    }
}

bool list_add_cell(struct list_builder *list, struct cell cell, const char *separators,
                   bool may_be_literal) {
    if (!cell.text)
        return json_is_array(cell.json) ? add_items(list, cell.json) : add_scalar(list, cell.json);
    json_t *parsed = may_be_literal ? parse_literal(cell.text) : NULL;
    if (parsed) {
        bool ok = add_items(list, parsed);
        json_decref(parsed);
        return ok;
    }
    /* A list that starts like Python's but does not parse has been cut short, or elided. */
    const char *start = cell.text + strspn(cell.text, " ");
    if (!separators || (may_be_literal && *start == '[' &&
                        (start[1] == '\'' || start[1] == '"' || strstr(start, " ... "))))
        return !*start;
    add_parts(list, cell.text, separators);
    return true;
}

bool is_list_literal(const char *text) {
    json_t *parsed = parse_literal(text);
    bool is_list = json_is_array(parsed);
    json_decref(parsed);
    return is_list;
}

bool bad_row(struct file_reader *file, struct error *error, const char *format, ...) {
    struct error cause;
    va_list args;
    va_start(args, format);
    vsnprintf(cause.text, sizeof cause.text, format, args);
    va_end(args);
    file->is_bad_row = true;
    return fail(error, "%s:%zu: %s", file->path, file->line, cause.text);
}
