/* product.h: matrix products through cuBLASLt. They add in float32, and 16-bit operands go to the
 * tensor cores. */
#pragma once

#include "devices/cuda/queue.h"

/* c = a b + addend. `a` and `b` have one type; `c` has that type or float32, as `addend` does. */
struct gpu_product {
    struct gpu_view c, a, b;
    bool transpose_a, transpose_b;
    struct gpu_view addend; /* has no data if there is none; it may be `c` */
    bool is_bias;           /* the addend is one row, for all */
    size_t repeats; /* if not 0: for so many `c` and `b`, each below the last, and one `a` */
};

void gpu_multiply(struct gpu_queue *queue, struct gpu_product product);
