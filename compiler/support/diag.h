/* diag.h: source text, places in it, and the errors and warnings that point at them. A message is
 * printed at once and counted, so a stage can go on and report several. */
#pragma once

#include "support/arena.h"
#include "support/map.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct span {
    const struct source *source; /* null when there is no place to show */
    uint32_t begin, end;         /* byte offsets */
};

struct source {
    const char *name;
    const char *text;
    size_t length;
    LIST(uint32_t) line_starts;
    struct span included_from;
    bool is_command_line;
};

struct diag {
    struct arena *arena;
    FILE *out;
    int errors;
    struct map reported; /* a macro used twice must not bring the same message twice */
};

struct diag diag_create(struct arena *arena, FILE *out);

/* Both return false, for `return diag_error(...)`. A hint stands beside the caret and may be null.
 */
bool diag_error(struct diag *diag, struct span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool diag_error_hint(struct diag *diag, struct span span, const char *hint, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
void diag_warning(struct diag *diag, struct span span, const char *hint, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
void diag_note(struct diag *diag, struct span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* True once so many errors have been printed that more would be noise. */
bool diag_is_full(const struct diag *diag);

struct source *source_create(struct arena *arena, const char *name, const char *text,
                             size_t length);
/* Counts from 1. */
size_t span_line(struct span span);
struct span span_join(struct span first, struct span last);
