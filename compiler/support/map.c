#include "support/map.h"

#include <string.h>

struct map_entry {
    const char *key;
    size_t length;
    uint64_t hash;
    void *value;
};

uint64_t hash_bytes(const void *bytes, size_t length) {
    uint64_t hash = 0xCBF29CE484222325;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001B3;
    return hash;
}

static struct map_entry *find(const struct map *map, const void *key, size_t length,
                              uint64_t hash) {
    for (size_t i = hash ^ hash >> 32;; i++) {
        struct map_entry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->key ||
            (entry->hash == hash && entry->length == length && !memcmp(entry->key, key, length)))
            return entry;
    }
}

static void grow(struct map *map) {
    struct map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 8;
    map->entries = NEW_ARRAY(map->arena, struct map_entry, map->capacity);
    for (size_t i = 0; i < old.capacity; i++) {
        const struct map_entry *entry = &old.entries[i];
        if (entry->key)
            *find(map, entry->key, entry->length, entry->hash) = *entry;
    }
}

void **map_slot_bytes(struct map *map, const void *key, size_t length) {
    if (4 * map->count >= 3 * map->capacity)
        grow(map);
    uint64_t hash = hash_bytes(key, length);
    struct map_entry *entry = find(map, key, length, hash);
    if (!entry->key) {
        *entry = (struct map_entry){.key = arena_copy(map->arena, key, length),
                                    .length = length,
                                    .hash = hash,
                                    .value = NULL};
        map->count++;
    }
    return &entry->value;
}

void **map_slot(struct map *map, const char *key) {
    return map_slot_bytes(map, key, strlen(key));
}

void *map_get_bytes(const struct map *map, const void *key, size_t length) {
    return map->count ? find(map, key, length, hash_bytes(key, length))->value : NULL;
}

void *map_get(const struct map *map, const char *key) {
    return map_get_bytes(map, key, strlen(key));
}
