/* json_text.h: Jansson's values are counted references, so the compiler keeps them as text. */
#pragma once

#include "support/arena.h"

#include <jansson.h>
#include <stdlib.h>

enum { JSON_READABLE = JSON_INDENT(2) | JSON_SORT_KEYS | JSON_REAL_PRECISION(15) };

/* Takes over `json`. */
static inline const char *json_to_text(struct arena *arena, json_t *json, size_t flags) {
    char *text = json_dumps(json, flags);
    const char *kept = arena_printf(arena, "%s\n", text);
    free(text);
    json_decref(json);
    return kept;
}
