#include "support/build_config.h"

#if GINC_HAS_MSGPACK
#include "dialects/t5x/flax_arrays.h"
#include "support/files.h"
#include "support/text.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { ARRAY_EXTENSION = 1, SCALAR_EXTENSION = 3, LONGEST_SIDE = 1 << 24 };

static bool is_word(const msgpack_object *node, const char *word) {
    return node && node->type == MSGPACK_OBJECT_STR && node->via.str.size == strlen(word) &&
           !memcmp(node->via.str.ptr, word, strlen(word));
}

const msgpack_object *flax_member(const msgpack_object *map, const char *key) {
    for (size_t i = 0; map && map->type == MSGPACK_OBJECT_MAP && i < map->via.map.size; i++)
        if (is_word(&map->via.map.ptr[i].key, key))
            return &map->via.map.ptr[i].val;
    return NULL;
}

bool is_flax_array(const msgpack_object *node) {
    return node &&
           (node->type == MSGPACK_OBJECT_EXT || is_word(flax_member(node, "driver"), "zarr"));
}

static size_t element_bytes(const struct flax_array *array) {
    return array->type == FLAX_BFLOAT16 ? 2 : 4;
}

static bool is_side(uint64_t size) {
    return size >= 1 && size <= LONGEST_SIDE;
}

/* It is the list [shape, the type's name, bytes]. */
static bool read_inline(const msgpack_object *list, struct flax_array *array) {
    if (list->type != MSGPACK_OBJECT_ARRAY || list->via.array.size != 3)
        return false;
    const msgpack_object *shape = list->via.array.ptr, *type = shape + 1, *bytes = shape + 2;
    if (shape->type != MSGPACK_OBJECT_ARRAY || shape->via.array.size > 2 ||
        bytes->type != MSGPACK_OBJECT_BIN)
        return false;
    for (size_t i = 0; i < shape->via.array.size; i++) {
        const msgpack_object *side = &shape->via.array.ptr[i];
        if (side->type != MSGPACK_OBJECT_POSITIVE_INTEGER || !is_side(side->via.u64))
            return false;
        array->rows = array->cols;
        array->cols = side->via.u64;
    }
    array->is_vector = shape->via.array.size < 2;
    array->type = is_word(type, "bfloat16") ? FLAX_BFLOAT16
                  : is_word(type, "int32")  ? FLAX_INT32
                                            : FLAX_FLOAT32;
    array->bytes = bytes->via.bin.ptr;
    return (array->type != FLAX_FLOAT32 || is_word(type, "float32")) &&
           bytes->via.bin.size == array->rows * array->cols * element_bytes(array);
}

static bool read_sides(const json_t *list, size_t *rows, size_t *cols) {
    size_t count = json_array_size(list);
    *rows = count == 2 ? (size_t)json_integer_value(json_array_get(list, 0)) : 1;
    *cols = (size_t)json_integer_value(json_array_get(list, count - 1));
    return count <= 2 && is_side(*rows) && is_side(*cols);
}

static bool has_text(const json_t *object, const char *key, const char *wanted,
                     bool may_be_absent) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? equal(text, wanted) : may_be_absent;
}

static bool read_zarr(const json_t *header, struct flax_array *array) {
    const json_t *shape = json_object_get(header, "shape"),
                 *chunks = json_object_get(header, "chunks");
    array->is_vector = json_array_size(shape) == 1;
    array->type = has_text(header, "dtype", "bfloat16", false) ? FLAX_BFLOAT16 : FLAX_FLOAT32;
    return read_sides(shape, &array->rows, &array->cols) &&
           read_sides(chunks, &array->chunk_rows, &array->chunk_cols) &&
           json_array_size(shape) == json_array_size(chunks) &&
           array->rows * array->cols <= UINT32_MAX &&
           array->chunk_rows * array->chunk_cols <= UINT32_MAX &&
           (array->type == FLAX_BFLOAT16 || has_text(header, "dtype", "<f4", false)) &&
           has_text(header, "order", "C", false) &&
           has_text(header, "dimension_separator", ".", true) &&
           has_text(json_object_get(header, "compressor"), "id", "gzip", true) &&
           !json_array_size(json_object_get(header, "filters"));
}

bool open_flax_array(const msgpack_object *leaf, const char *folder, struct flax_array *array,
                     struct error *error) {
    *array = (struct flax_array){.rows = 1, .cols = 1, .folder = folder};
    bool ok;
    if (leaf->type == MSGPACK_OBJECT_EXT) {
        msgpack_unpacked inner;
        msgpack_unpacked_init(&inner);
        ok = (leaf->via.ext.type == ARRAY_EXTENSION || leaf->via.ext.type == SCALAR_EXTENSION) &&
             msgpack_unpack_next(&inner, leaf->via.ext.ptr, leaf->via.ext.size, NULL) ==
                 MSGPACK_UNPACK_SUCCESS &&
             read_inline(&inner.data, array);
        msgpack_unpacked_destroy(&inner); /* the bytes are the index's own */
    } else {
        json_t *header = read_json_file(folder, ".zarray", error);
        if (!header)
            return false;
        ok = read_zarr(header, array);
        json_decref(header);
    }
    return ok ||
           fail(error, "%s is not a vector or matrix of float32 or bfloat16, as T5X stores them",
                folder);
}

static void widen(const struct flax_array *array, const char *bytes, size_t count, float *to) {
    for (size_t i = 0, size = element_bytes(array); i < count; i++) {
        uint32_t bits = 0;
        memcpy(&bits, bytes + i * size, size);
        bits <<= 8 * (4 - size);
        memcpy(&to[i], &bits, sizeof bits);
        to[i] = array->type == FLAX_INT32 ? (float)(int32_t)bits : to[i];
    }
}

/* A chunk has its full size, even at an edge. Reading past its end makes zlib check its sum. */
static bool read_chunk(const struct flax_array *array, size_t row, size_t col, char *bytes,
                       struct error *error) {
    size_t size = array->chunk_rows * array->chunk_cols * element_bytes(array);
    char *path = array->is_vector ? format_string("%s/%zu", array->folder, col / array->chunk_cols)
                                  : format_string("%s/%zu.%zu", array->folder,
                                                  row / array->chunk_rows, col / array->chunk_cols);
    gzFile file = gzopen(path, "rbe");
    int status = Z_OK;
    bool ok = file ? (gzfread(bytes, 1, size + 1, file) == size &&
                      (gzerror(file, &status), status == Z_OK)) ||
                         fail(error, "'%s' is damaged", path)
                   : fail_errno(error, "read", path);
    if (file)
        gzclose(file);
    free(path);
    return ok;
}

bool read_flax_array(const struct flax_array *array, float *to, struct error *error) {
    if (array->bytes) {
        widen(array, array->bytes, array->rows * array->cols, to);
        return true;
    }
    size_t line = array->chunk_cols * element_bytes(array);
    char *bytes = allocate(array->chunk_rows * line + 1, 1);
    bool ok = true;
    for (size_t top = 0; ok && top < array->rows; top += array->chunk_rows) {
        for (size_t left = 0; ok && left < array->cols; left += array->chunk_cols) {
            size_t width =
                array->cols - left < array->chunk_cols ? array->cols - left : array->chunk_cols;
            ok = read_chunk(array, top, left, bytes, error);
            for (size_t i = 0; ok && i < array->chunk_rows && top + i < array->rows; i++)
                widen(array, bytes + i * line, width, to + (top + i) * array->cols + left);
        }
    }
    free(bytes);
    return ok;
}
#endif
