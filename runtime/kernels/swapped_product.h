/* swapped_product.h: the product of a few rows and a transposed B, as in decoding a batch. Packing
 * B would take half as long as multiplying it, so the operands change places, and A is packed. */
#pragma once

#include "kernels/kernel.h"

bool is_better_swapped(const struct job *job);
void cut_swapped_product(struct job *job);
void run_swapped_product(const struct job *job, size_t task, void *memory);
struct patch first_swapped_read(const struct job *job, size_t task);
