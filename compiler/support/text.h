/* text.h: builds strings in an arena. Start with `struct text text = {.arena = arena};`. */
#pragma once

#include "support/arena.h"

#include <stdbool.h>
#include <stdint.h>

enum { LINE_WIDTH = 100 };

struct text {
    struct arena *arena;
    char *data;
    size_t length, capacity;
};

void text_reserve(struct text *text, size_t count);
void text_add(struct text *text, const char *string);
void text_add_bytes(struct text *text, const char *bytes, size_t count);
void text_repeat(struct text *text, char c, size_t count);
void text_printf(struct text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Surrogates, which Python strings may hold, are encoded like any other code point. */
void text_add_code_point(struct text *text, uint32_t code_point);
/* Adds a JSON string, quotes included. */
void text_add_json(struct text *text, const char *bytes, size_t count);
/* The fewest digits that read back as the same double, or float, laid out as Python does. */
void text_add_real(struct text *text, double real, bool is_single);
/* Adds `words`, which are separated by single spaces, breaking lines to fit LINE_WIDTH. */
void text_add_wrapped(struct text *out, const char *words, const char *next_line_prefix);
/* Ends with a NUL, and is never null. */
const char *text_string(const struct text *text);

/* Decodes the code point at `*cursor`, in text known to be well formed, and steps past it. */
uint32_t next_code_point(const char **cursor);
size_t count_code_points(const char *bytes, size_t count);

bool equal(const char *a, const char *b);
bool starts_with(const char *string, const char *prefix);
bool ends_with(const char *string, const char *suffix);
/* `words` have spaces between them. */
bool has_word(const char *words, const char *word);
/* Equal but for letter case, '-' and '_'. */
bool equal_loosely(const char *a, const char *b);
