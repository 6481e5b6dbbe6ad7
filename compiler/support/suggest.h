/* suggest.h: picks the name that a misspelt one most likely stands for. */
#pragma once

#include "support/arena.h"

struct suggestion {
    const char *typed;
    const char *best; /* null until a candidate is near enough */
    size_t distance;
};

void suggestion_consider(struct suggestion *suggestion, const char *candidate);
/* "did you mean 'PREFIXbest'?", or null. */
const char *suggestion_hint(struct arena *arena, const struct suggestion *suggestion,
                            const char *prefix);
