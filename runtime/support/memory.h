/* memory.h: allocation that ends the process rather than fail. The caller frees with free(). */
#pragma once

#include <stddef.h>

/* Zeroed. */
void *allocate(size_t count, size_t item_bytes) __attribute__((returns_nonnull));
/* Makes `*capacity` at least `needed`, keeping the items. */
void *reserve(void *items, size_t *capacity, size_t needed, size_t item_bytes)
    __attribute__((returns_nonnull));
char *format_string(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* A growing array, empty when zeroed. */
#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }
#define RESERVE(array, needed)                                                                     \
    ((array).items =                                                                               \
         reserve((array).items, &(array).capacity, needed, sizeof(__typeof__(*(array).items))))
#define APPEND(array, ...)                                                                         \
    (RESERVE(array, (array).count + 1), (array).items[(array).count++] = (__VA_ARGS__))

typedef ARRAY(char) byte_array;

/* Keeps a NUL after the last byte. */
void append_bytes(byte_array *array, const void *bytes, size_t count);
/* Replaces each `old` in the text by `shorter`, from the left. */
void shorten_each(byte_array *text, const char *old, const char *shorter);
