/* strided_tile.h: the register tile for operands of any strides, which prefetches as it goes. */
#pragma once

#include "kernels/tile.h"

enum {
    STEPS_PER_FETCH = 2, /* of the depth, for each prefetch */
    FEWEST_ROWS = 4,     /* a shorter tile has too few sums to hide a multiply-add's latency */
};

/* As multiply_tile, where one of `a`'s strides is 1. It goes on through `ahead` from its place. It
 * also takes SKINNY_ROWS rows, if each row of `c` is a whole vector and STEPS_PER_FETCH divides the
 * depth. */
void multiply_strided_tile(const struct product *tile, struct lookahead *ahead);
