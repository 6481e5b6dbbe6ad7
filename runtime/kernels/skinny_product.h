/* skinny_product.h: tall and skinny products, as in LoRA or in a classifier. */
#pragma once

#include "kernels/kernel.h"

bool is_skinny_product(const struct job *job);
void cut_skinny_product(struct job *job);
void run_skinny_product(const struct job *job, size_t task, void *workspace);
struct patch first_skinny_read(const struct job *job, size_t task);
