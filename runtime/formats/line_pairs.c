/* Two files that match line by line, and the template that a line of plain text goes into. */
#include "formats/formats.h"

#include <stdlib.h>
#include <string.h>

bool has_one_placeholder(const char *pattern) {
    char *first = pattern ? next_placeholder(&pattern, NULL) : NULL;
    char *second = first ? next_placeholder(&pattern, NULL) : NULL;
    bool has_one = first && !second;
    free(first);
    free(second);
    return has_one;
}

const char *fill_template(const char *pattern, const char *line, bool may_be_filled,
                          byte_array *text) {
    text->count = 0;
    append_bytes(text, "", 0);
    free(next_placeholder(&pattern, text));
    size_t before = text->count, length = strlen(line);
    append_bytes(text, line, length);
    free(next_placeholder(&pattern, text));
    size_t after = text->count - before - length;
    bool is_filled = may_be_filled && length >= before + after &&
                     !strncmp(line, text->items, before) &&
                     !strcmp(line + length - after, text->items + before + length);
    return is_filled ? line : text->items;
}

bool is_blank(const char *text) {
    return !text[strspn(text, " \t\r\n")];
}

/* Up to the last line that is not blank. `record` holds the line at hand. Returns 0 if all that is
 * left is blank. */
static size_t find_last_line(struct input *input, struct record *record) {
    struct error ignored;
    size_t last = 0;
    do
        last = is_blank(record_field(record, 0)) ? last : record->line;
    while (read_record(input, '\n', record, &ignored) == READ_OK);
    return last;
}

/* One file has ended, and the other has not. */
static enum read_result end_unevenly(struct file_reader *file, bool has_more_targets,
                                     struct error *error) {
    size_t longer = has_more_targets ? find_last_line(file->targets, &file->names)
                                     : find_last_line(file->input, &file->record);
    if (longer == 0)
        return READ_ENDED;
    fail(error,
         "'%s' has %zu lines, but its targets in '%s' have %zu; they must match line by line",
         file->path, has_more_targets ? file->line : longer, file->targets->name,
         has_more_targets ? longer : file->line);
    return READ_FAILED;
}

/* A line that is blank in both files is no row. `names` holds the target's line. */
static enum read_result next_pair(struct file_reader *file, struct row *row, struct error *error) {
    do {
        enum read_result text = read_record(file->input, '\n', &file->record, error);
        enum read_result target =
            text == READ_FAILED ? text : read_record(file->targets, '\n', &file->names, error);
        if (target == READ_FAILED || (text == READ_ENDED && target == READ_ENDED))
            return target;
        if (text != target)
            return end_unevenly(file, target == READ_OK, error);
        row->line = file->line = file->record.line;
        row->text[0] = record_field(&file->record, 0);
        row->target = record_field(&file->names, 0);
    } while (is_blank(row->text[0]) && is_blank(row->target));
    if (is_blank(row->target)) {
        bad_row(file, error, "its target, the same line of '%s', is empty", file->targets->name);
        return READ_FAILED;
    }
    file->is_bare_template = is_blank(row->text[0]);
    if (file->line_template)
        row->text[0] = fill_template(file->line_template, row->text[0], false, &file->texts[0]);
    return READ_OK;
}

bool open_line_pairs(struct file_reader *file, const char *target_path, struct error *error) {
    const struct ginc_column *text = file->dataset->text;
    file->next = next_pair;
    if (strcmp(file->format, "text") != 0)
        return fail(error,
                    "%s: Dataset.target_path goes with plain text, but the format is '%s'; name a "
                    "column in Dataset.target",
                    file->path, file->format);
    if (text[1].name || (text[0].name && !file->line_template && strcmp(text[0].name, "text") != 0))
        return fail(error,
                    "%s: plain text has no columns; Dataset.text can only be a template with one "
                    "name, such as 'translate: {text}'",
                    file->path);
    return (file->targets = input_open(target_path, file->dataset->encoding, error));
}
