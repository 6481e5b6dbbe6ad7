/* ranking.h: the best few of many scores. */
#pragma once

#include <stddef.h>

/* The indexes of the `wanted` largest values, or of all if there are fewer, largest first. Of equal
 * values the earlier comes first. The caller frees them. */
size_t *indexes_of_largest(const float *values, size_t count, size_t wanted);
