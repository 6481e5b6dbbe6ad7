/* repr.h: values as Python's repr and pprint write them, which is also how gin does. */
#pragma once

#include "config/schema.h"

struct repr_style {
    /* Full names by configurable's name, under dynamic registration; else references keep their
     * spelling. */
    const struct map *selectors;
};

void add_repr(struct text *out, const struct value *value, struct repr_style style);
/* pprint.pformat(value, width). */
void add_pretty(struct text *out, const struct value *value, size_t width, struct repr_style style);
/* Cut short, for a message. */
const char *brief_repr(struct arena *arena, const struct value *value);

bool is_python_space(uint32_t c);

/* For pretty.c. `add_repr_up_to` may stop early once `out` is longer than `limit`. */
void add_repr_up_to(struct text *out, const struct value *value, struct repr_style style,
                    size_t limit);
void add_quoted(struct text *out, const char *text, size_t length, bool is_bytes);
/* A dict's items, with the pairs in the order of their keys. */
struct value **sorted_dict_items(struct arena *arena, const struct value *dict);
