#include "support/arena.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 256 * 1024, ALIGNMENT = 8 };

struct chunk {
    struct chunk *next;
    alignas(ALIGNMENT) char bytes[];
};

struct arena {
    struct chunk *chunks;
    char *free;
    size_t free_bytes;
};

static void *zeroed(size_t bytes) {
    void *memory = calloc(1, bytes);
    if (!memory) {
        fputs("ginc: error: out of memory\n", stderr);
        exit(1);
    }
    return memory;
}

struct arena *arena_create(void) {
    return zeroed(sizeof(struct arena));
}

void arena_destroy(struct arena *arena) {
    while (arena->chunks) {
        struct chunk *next = arena->chunks->next;
        free(arena->chunks);
        arena->chunks = next;
    }
    free(arena);
}

void arena_clear(struct arena *arena) {
    if (!arena->free)
        return;
    size_t used = CHUNK_BYTES - arena->free_bytes;
    arena->free = memset(arena->free - used, 0, used);
    arena->free_bytes = CHUNK_BYTES;
}

static char *add_chunk(struct arena *arena, size_t bytes) {
    struct chunk *chunk = zeroed(sizeof *chunk + bytes);
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    return chunk->bytes;
}

void *arena_alloc(struct arena *arena, size_t bytes) {
    bytes = bytes ? (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT;
    if (bytes > CHUNK_BYTES / 8)
        return add_chunk(arena, bytes);
    if (bytes > arena->free_bytes) {
        arena->free = add_chunk(arena, CHUNK_BYTES);
        arena->free_bytes = CHUNK_BYTES;
    }
    arena->free += bytes;
    arena->free_bytes -= bytes;
    return arena->free - bytes;
}

void *arena_copy(struct arena *arena, const void *data, size_t bytes) {
    void *copy = arena_alloc(arena, bytes + 1);
    return bytes ? memcpy(copy, data, bytes) : copy;
}

char *arena_vprintf(struct arena *arena, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    char brief[256];
    size_t bytes = (size_t)vsnprintf(brief, sizeof brief, format, again) + 1;
    va_end(again);
    char *text = arena_alloc(arena, bytes);
    if (bytes <= sizeof brief)
        return memcpy(text, brief, bytes);
    vsnprintf(text, bytes, format, args);
    return text;
}

char *arena_printf(struct arena *arena, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = arena_vprintf(arena, format, args);
    va_end(args);
    return text;
}

void *arena_make_room(struct arena *arena, void *items, size_t count, size_t *capacity,
                      size_t item_bytes) {
    if (count < *capacity)
        return items;
    *capacity = count ? 2 * count : 2;
    void *larger = arena_alloc(arena, *capacity * item_bytes);
    return count ? memcpy(larger, items, count * item_bytes) : larger;
}
