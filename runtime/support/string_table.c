#include "support/string_table.h"

#include "support/memory.h"

#include <stdlib.h>
#include <string.h>

struct string_entry {
    const char *key;
    uint32_t length;
    int32_t value;
};

static struct string_entry *find(const struct string_table *table, const char *key, size_t length) {
    uint32_t hash = 0x811C9DC5;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (unsigned char)key[i]) * 0x01000193;
    for (size_t i = hash ^ hash >> 15;; i++) {
        struct string_entry *entry = &table->entries[i & (table->capacity - 1)];
        if (!entry->key || (entry->length == length && !memcmp(entry->key, key, length)))
            return entry;
    }
}

void string_table_set(struct string_table *table, const char *key, size_t length, int32_t value) {
    if (2 * table->count >= table->capacity) {
        struct string_table old = *table;
        table->capacity = old.capacity ? 2 * old.capacity : 16;
        table->entries = allocate(table->capacity, sizeof *table->entries);
        for (size_t i = 0; i < old.capacity; i++)
            if (old.entries[i].key)
                *find(table, old.entries[i].key, old.entries[i].length) = old.entries[i];
        free(old.entries);
    }
    struct string_entry *entry = find(table, key, length);
    table->count += !entry->key;
    *entry = (struct string_entry){.key = key, .length = (uint32_t)length, .value = value};
}

int32_t string_table_get(const struct string_table *table, const char *key, size_t length) {
    const struct string_entry *entry = table->count ? find(table, key, length) : NULL;
    return entry && entry->key ? entry->value : -1;
}

void string_table_free(struct string_table *table) {
    free(table->entries);
    *table = (struct string_table){0};
}
