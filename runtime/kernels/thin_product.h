/* thin_product.h: the matrix product for a few rows, as in decoding. Such a product takes as long
 * as reading B, so B is read once, in place. The sums have the register tile's order, and so its
 * bits.
 */
#pragma once
#include "kernels/kernel.h"

bool is_thin_product(const struct job *job);
void cut_thin_product(struct job *job);
void run_thin_product(const struct job *job, size_t task, void *workspace);
struct patch first_thin_read(const struct job *job, size_t task);
