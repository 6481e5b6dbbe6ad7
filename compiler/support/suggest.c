#include "support/suggest.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

enum { LONGEST_NAME = 64 };

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

static int fold(char c) {
    return c == '-' ? '_' : tolower((unsigned char)c);
}

/* Insertions, deletions, changes and swaps of neighbours, ignoring letter case. */
static size_t edit_distance(const char *a, const char *b) {
    size_t m = strlen(a), n = strlen(b);
    if (m > LONGEST_NAME || n > LONGEST_NAME)
        return SIZE_MAX;
    size_t d[LONGEST_NAME + 1][LONGEST_NAME + 1];
    for (size_t i = 0; i <= m; i++) {
        for (size_t j = 0; j <= n; j++) {
            if (i == 0 || j == 0) {
                d[i][j] = i + j;
                continue;
            }
            d[i][j] = least(least(d[i - 1][j], d[i][j - 1]) + 1,
                            d[i - 1][j - 1] + (fold(a[i - 1]) != fold(b[j - 1])));
            if (i > 1 && j > 1 && fold(a[i - 1]) == fold(b[j - 2]) &&
                fold(a[i - 2]) == fold(b[j - 1]))
                d[i][j] = least(d[i][j], d[i - 2][j - 2] + 1);
        }
    }
    return d[m][n];
}

void suggestion_consider(struct suggestion *suggestion, const char *candidate) {
    size_t length = strlen(suggestion->typed), allowed = (length + 2) / 3;
    size_t distance = edit_distance(suggestion->typed, candidate);
    if (distance > allowed && length >= 4 && strstr(candidate, suggestion->typed))
        distance = allowed; /* 'epochs' for 'num_epochs' */
    if (distance <= allowed && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

const char *suggestion_hint(struct arena *arena, const struct suggestion *suggestion,
                            const char *prefix) {
    return suggestion->best ? arena_printf(arena, "did you mean '%s%s'?", prefix, suggestion->best)
                            : NULL;
}
