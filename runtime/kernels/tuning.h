/* tuning.h: the choices that suit this machine's caches. None of them changes a bit of a result. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Smaller blocks than these would cost more than spilling into the third level does. */
enum { SMALLEST_CACHE = 512 << 10, LARGEST_CACHE = 2 << 20 };

struct tuning {
    size_t cache_bytes; /* of a core's second-level cache, but between the two sizes above */
    /* The register tile prefetches packed B into the first-level cache. AMD's cores do that well
     * enough by themselves. */
    bool fetches_panels;
};

/* Set before `main`. Tests change it. */
extern struct tuning tuning;
