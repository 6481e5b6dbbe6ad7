/* arena.h: memory that is freed all at once. Every stage of the compiler allocates here, so nothing
 * has an owner but the arena. Memory comes zeroed. Running out of it ends the process. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

struct arena;

struct arena *arena_create(void);
void arena_destroy(struct arena *arena);
/* Forgets what is in the chunk at hand, so that its bytes serve again. */
void arena_clear(struct arena *arena);

void *arena_alloc(struct arena *arena, size_t bytes) __attribute__((returns_nonnull));
/* The copy is followed by a NUL. */
void *arena_copy(struct arena *arena, const void *data, size_t bytes);
char *arena_printf(struct arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
char *arena_vprintf(struct arena *arena, const char *format, va_list args)
    __attribute__((format(printf, 2, 0)));

#define NEW(arena, type) ((type *)arena_alloc(arena, sizeof(type)))
#define NEW_ARRAY(arena, type, count) ((type *)arena_alloc(arena, (count) * sizeof(type)))
#define COUNT_OF(array) (sizeof(array) / sizeof(array)[0])

/* A growing array, empty when zeroed. PUSH moves the items, so keep no pointer into them. */
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }
#define PUSH(arena, list, ...)                                                                     \
    ((list).items = arena_make_room(arena, (list).items, (list).count, &(list).capacity,           \
                                    sizeof(__typeof__(*(list).items))),                            \
     (list).items[(list).count++] = (__VA_ARGS__))

void *arena_make_room(struct arena *arena, void *items, size_t count, size_t *capacity,
                      size_t item_bytes) __attribute__((returns_nonnull));
