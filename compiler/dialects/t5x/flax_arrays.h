/* flax_arrays.h: the arrays of a T5X checkpoint. Its index is msgpack. A leaf there holds its
 * array, or stands for a zarr folder beside the index. */
#pragma once

#include "support/error.h"

#include <msgpack.h>

struct flax_array {
    size_t rows, cols; /* a vector or a scalar has one row */
    bool is_vector;
    enum { FLAX_FLOAT32, FLAX_BFLOAT16, FLAX_INT32 } type;
    const char *bytes;  /* in the index; null for zarr */
    const char *folder; /* for zarr, with the next two */
    size_t chunk_rows, chunk_cols;
};

/* Null if `map` is null, is no map, or lacks the key. */
const msgpack_object *flax_member(const msgpack_object *map, const char *key);
bool is_flax_array(const msgpack_object *node);
/* `folder` is where its zarr would be, and names it in errors. It must outlive the array. */
bool open_flax_array(const msgpack_object *leaf, const char *folder, struct flax_array *array,
                     struct error *error);
/* Row by row. */
bool read_flax_array(const struct flax_array *array, float *to, struct error *error);
