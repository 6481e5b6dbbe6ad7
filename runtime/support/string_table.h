/* string_table.h: a hash table from byte strings, which it does not copy, to numbers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Empty when zeroed. */
struct string_table {
    struct string_entry *entries;
    size_t count, capacity;
};

void string_table_set(struct string_table *table, const char *key, size_t length, int32_t value);
/* -1 if there is none. */
int32_t string_table_get(const struct string_table *table, const char *key, size_t length);
void string_table_free(struct string_table *table);
