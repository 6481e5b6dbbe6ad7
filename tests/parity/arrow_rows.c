/* Usage: arrow_rows FILE...
 * For each, prints a line of JSON: its schema and its rows, or the error that ended them. With
 * COLUMN in the environment, only that column is selected, after the first row. */
#include "formats/arrow.h"

#include <stdlib.h>

static json_t *read_file(const char *path) {
    struct error error;
    struct arrow_file *file = arrow_open(path, &error);
    if (!file)
        return json_pack("{ss}", "error", error.text);
    const char *column = getenv("COLUMN");
    json_t *rows = json_array(), *row;
    enum read_result result;
    while ((result = arrow_next(file, &row, &error)) == READ_OK) {
        json_array_append_new(rows, row);
        if (column)
            arrow_select(file, &column, 1);
    }
    json_t *found = json_pack("{sO so ss*}", "schema", arrow_schema(file), "rows", rows, "error",
                              result == READ_FAILED ? error.text : NULL);
    arrow_close(file);
    return found;
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        json_t *found = read_file(argv[i]);
        json_dumpf(found, stdout, JSON_COMPACT);
        putchar('\n');
        json_decref(found);
    }
    return 0;
}
