#include "tasks/ranking.h"

#include "support/memory.h"

#include <string.h>

size_t *indexes_of_largest(const float *values, size_t count, size_t wanted) {
    wanted = wanted < count ? wanted : count;
    size_t *best = allocate(wanted + 1, sizeof *best), held = 0;
    for (size_t i = 0; i < count; i++) {
        size_t low = 0, high = held;
        while (low < high) {
            size_t middle = (low + high) / 2;
            if (values[best[middle]] >= values[i])
                low = middle + 1;
            else
                high = middle;
        }
        memmove(best + low + 1, best + low, (held - low) * sizeof *best);
        best[low] = i;
        held += held < wanted;
    }
    return best;
}
