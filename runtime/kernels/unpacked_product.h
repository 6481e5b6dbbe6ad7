/* unpacked_product.h: the matrix product for a C with a short side, such as a LoRA matrix's
 * gradient. Packing the large operand would then take as long as multiplying it, so the register
 * tile reads both in place. */
#pragma once

#include "kernels/kernel.h"

bool is_better_unpacked(const struct job *job);
void cut_unpacked_product(struct job *job);
void run_unpacked_product(const struct job *job, size_t task, void *memory);
struct patch first_unpacked_read(const struct job *job, size_t task);
