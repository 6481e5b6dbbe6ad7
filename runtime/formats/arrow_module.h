/* arrow_module.h: the boundary with libginc_arrow.so, the one part of ginc that links Apache Arrow.
 *
 * A program holds no path, so that it is the same wherever ginc is installed. It takes the module
 * that GINC_ARROW names, which ginc sets for itself, the JIT and --run; or else that of the ginc on
 * the PATH; or else that of the ginc that last linked a program, which left a link in the cache. */
#pragma once

#include "support/error.h"

#include <jansson.h>

#define ARROW_MODULE_PATH "lib/ginc/libginc_arrow.so"

enum arrow_layout { NOT_ARROW, PARQUET_FILE, ARROW_FILE, ARROW_STREAM };

/* A failure leaves Arrow's own words in `error`. The caller owns all JSON that it is given. */
struct arrow_module {
    /* `columns` is as arrow_schema's, but a list of [name, column] with no class names. `features`
     * is the text that `datasets` keeps in the metadata, or null. */
    void *(*open)(const char *path, enum arrow_layout layout, json_t **columns, json_t **features,
                  struct error *error);
    /* Reading goes on at the same row, with the columns that have these ascending indexes. */
    void (*select)(void *reader, const int *indexes, size_t count);
    /* The row is null at the end. */
    bool (*next)(void *reader, json_t **row, struct error *error);
    void (*close)(void *reader);
};

/* A program may meet the module of another release, so any change above needs a new name here. */
extern const struct arrow_module ginc_arrow_1 __attribute__((visibility("default")));

/* `path` is the file that needs it, for the error. */
const struct arrow_module *load_arrow_module(const char *path, struct error *error);
bool is_arrow_module_loaded(void);

/* For ginc, with its installation's prefix. The first offers its module to this process and its
 * children, and the second to programs that are run later. */
void offer_arrow_module(const char *prefix);
void remember_arrow_module(const char *prefix);
