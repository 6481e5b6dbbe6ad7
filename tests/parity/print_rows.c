/* Usage: print_rows class|classes|numbers|tags FILE...
 * For each file, prints a line of JSON: its rows and what was settled about it, or else an error.
 */
#include "formats/rows.h"

#include <string.h>

static json_t *as_array(struct text_list list) {
    json_t *array = json_array();
    FOR_EACH_TEXT (text, list)
        json_array_append_new(array, json_string(text));
    return array;
}

static json_t *describe(const struct row *row) {
    json_t *texts =
        row->words.first ? as_array(row->words) : json_pack("[ss*]", row->text[0], row->text[1]);
    json_t *labels = row->values ? json_array() : as_array(row->labels);
    for (size_t i = 0; row->values && i < row->labels.count; i++)
        json_array_append_new(labels, json_real(row->values[i]));
    return json_pack("[oo]", texts, labels);
}

static json_t *read_file(const struct ginc_dataset *dataset, struct row_request request) {
    struct error error;
    struct row_reader *reader = rows_open(dataset, NULL, request, &error);
    json_t *rows = json_array();
    struct row row;
    enum read_result result = READ_FAILED;
    while (reader && (result = rows_next(reader, &row, &error)) == READ_OK)
        json_array_append_new(rows, describe(&row));
    json_t *found = result == READ_FAILED ? json_pack("{ss}", "error", error.text)
                                          : json_pack("{sO so}", "rows", rows, "settled",
                                                      json_deep_copy(rows_settings(reader)));
    json_decref(rows);
    if (reader)
        rows_close(reader);
    return found;
}

static struct ginc_column as_column(const json_t *json) {
    return (struct ginc_column){
        .name = json_string_value(json),
        .number = json_is_integer(json) ? (size_t)json_integer_value(json) + 1 : 0};
}

/* As a compiled program has it. */
static struct ginc_dataset as_dataset(const char *path, const json_t *settled) {
    const json_t *text = json_object_get(settled, "text"),
                 *header = json_object_get(settled, "header");
    return (struct ginc_dataset){
        .path = path,
        .format = json_string_value(json_object_get(settled, "format")),
        .encoding = json_string_value(json_object_get(settled, "encoding")),
        .text = {as_column(json_is_array(text) ? json_array_get(text, 0) : text),
                 as_column(json_array_get(text, 1))},
        .label = as_column(json_object_get(settled, "label")),
        .label_type = json_string_value(json_object_get(settled, "label_type")),
        .header = !header                ? GINC_DETECT_HEADER
                  : json_is_true(header) ? GINC_HAS_HEADER
                                         : GINC_NO_HEADER};
}

int main(int argc, char **argv) {
    for (int i = 2; i < argc; i++) {
        bool has_words = !strcmp(argv[1], "tags");
        struct row_request request = {.kind = has_words ? ROWS_OF_WORDS : ROWS_WITH_LABELS,
                                      .needs_labels = true,
                                      .label_type = has_words ? TAGS
                                                    : !strcmp(argv[1], "numbers")
                                                        ? NUMBERS
                                                        : CLASS_OR_CLASSES};
        json_t *found = read_file(&(struct ginc_dataset){.path = argv[i]}, request);
        struct ginc_dataset settled = as_dataset(argv[i], json_object_get(found, "settled"));
        json_object_set_new(found, "again", read_file(&settled, request));
        json_dumpf(found, stdout, JSON_COMPACT);
        putchar('\n');
        json_decref(found);
    }
    return 0;
}
