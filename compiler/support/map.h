/* map.h: a hash table from byte strings to pointers. Start with `{.arena = arena}`. It cannot be
 * walked, so no output can come to depend on its order. */
#pragma once

#include "support/arena.h"

#include <stdint.h>

struct map {
    struct arena *arena;
    struct map_entry *entries;
    size_t count, capacity;
};

/* The place for the key's value, which is null for a new key. Valid until the next new key. */
void **map_slot_bytes(struct map *map, const void *key, size_t length);
void **map_slot(struct map *map, const char *key);
void *map_get_bytes(const struct map *map, const void *key, size_t length);
void *map_get(const struct map *map, const char *key);

/* FNV-1a. Random keys derive from it, so changing it changes every trained weight. */
uint64_t hash_bytes(const void *bytes, size_t length);
