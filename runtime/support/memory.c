#include "support/memory.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *memory) {
    if (!memory) {
        fputs("error: out of memory\n", stderr);
        exit(1);
    }
    return memory;
}

void *allocate(size_t count, size_t item_bytes) {
    return checked(calloc(count ? count : 1, item_bytes));
}

void *reserve(void *items, size_t *capacity, size_t needed, size_t item_bytes) {
    if (items && needed <= *capacity)
        return items;
    *capacity = needed + needed / 2 + 16;
    return checked(reallocarray(items, *capacity, item_bytes));
}

char *format_string(const char *format, ...) {
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return checked(length < 0 ? NULL : text);
}

void append_bytes(byte_array *array, const void *bytes, size_t count) {
    RESERVE(*array, array->count + count + 1);
    if (count)
        memcpy(array->items + array->count, bytes, count);
    array->count += count;
    array->items[array->count] = '\0';
}

void shorten_each(byte_array *text, const char *old, const char *shorter) {
    size_t kept = 0;
    for (size_t at = 0; at < text->count;) {
        bool is_found = !strncmp(text->items + at, old, strlen(old));
        size_t length = is_found ? strlen(shorter) : 1;
        memmove(text->items + kept, is_found ? shorter : text->items + at, length);
        kept += length;
        at += is_found ? strlen(old) : 1;
    }
    text->items[text->count = kept] = '\0';
}
