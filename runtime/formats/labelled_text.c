/* fastText's lines, and files in a folder for each class. Both have the columns `text` and `label`.
 */
#include "formats/formats.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>

static const char PREFIX[] = "__label__";
enum { PREFIX_LENGTH = sizeof PREFIX - 1 };

bool looks_like_fasttext(struct file_reader *file) {
    struct input *ahead = input_preview(file->input);
    struct record record = {0};
    struct error ignored;
    const char *line = next_filled(ahead, '\n', &record, &ignored) == READ_OK
                           ? trim(record_field(&record, 0))
                           : "";
    const char *found = strstr(line, PREFIX);
    bool has_label = found && (found == line || strchr(" \t", found[-1])) &&
                     !memchr(found, ',', strcspn(found, " \t"));
    record_free(&record);
    free(ahead);
    return has_label;
}

static void queue_labelled(struct file_reader *file, const char *text, json_t *labels) {
    bool is_list = file->request.label_type == SET_OF_CLASSES || json_array_size(labels) > 1;
    queue_object(
        file, file->line,
        json_pack("{ss sO?}", "text", text, "label", is_list ? labels : json_array_get(labels, 0)));
    file->objects.bytes += strlen(text);
    json_decref(labels);
}

/* As in fastText, any word with the prefix is a label. */
static enum read_result read_fasttext_line(struct file_reader *file, struct error *error) {
    enum read_result result = is_for_prediction(file)
                                  ? read_record(file->input, '\n', &file->record, error)
                                  : next_filled(file->input, '\n', &file->record, error);
    file->line = file->record.line;
    if (result != READ_OK)
        return result;
    const struct row_request *request = &file->request;
    bool keeps_prefix = request->label_count && !strncmp(request->labels[0], PREFIX, PREFIX_LENGTH);
    size_t dropped = keeps_prefix ? 0 : PREFIX_LENGTH;
    json_t *labels = json_array();
    char *line = record_field(&file->record, 0), *to = line;
    for (const char *at = line; *at;) {
        size_t length = strcspn(at, " \t"), spaced = length + strspn(at + length, " \t");
        if (length > PREFIX_LENGTH && !strncmp(at, PREFIX, PREFIX_LENGTH))
            json_array_append_new(labels, json_stringn(at + dropped, length - dropped));
        else
            to = (char *)memmove(to, at, spaced) + spaced;
        at += spaced;
    }
    *to = '\0';
    queue_labelled(file, trim(line), labels);
    return READ_OK;
}

bool open_fasttext(struct file_reader *file, struct error *error) {
    file->objects.read = read_fasttext_line;
    return open_objects(file, error);
}

static enum read_result read_document(struct file_reader *file, struct error *error) {
    if (file->objects.count++)
        return READ_ENDED;
    byte_array *text = &file->record.bytes;
    append_bytes(text, "", 0);
    for (int c; text->count <= MAX_RECORD_BYTES && (c = input_next(file->input)) != END_OF_INPUT;)
        append_bytes(text, &(char){(char)c}, 1);
    file->line = 1;
    if (!input_check(file->input, text->items, text->count, 1, error))
        return READ_FAILED;
    while (text->count && text->items[text->count - 1] == '\n')
        text->items[--text->count] = '\0';
    char *path = format_string("%s", file->path);
    json_t *labels = json_pack("[s]", basename(dirname(path)));
    free(path);
    if (!labels) {
        fail(error, "%s: the name of its folder is not UTF-8", file->path);
        return READ_FAILED;
    }
    queue_labelled(file, text->items, labels);
    json_object_set_new(json_array_get(json_array_get(file->objects.queue, 0), 1), "path",
                        json_string(file->path));
    return READ_OK;
}

bool open_document(struct file_reader *file, struct error *error) {
    file->objects.read = read_document;
    return open_objects(file, error);
}
