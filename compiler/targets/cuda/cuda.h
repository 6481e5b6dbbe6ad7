/* cuda.h: the parts of the target for NVIDIA's GPUs. */
#pragma once

#include "targets/c/text.h"

struct graph *fit_to_gpu(const struct graph *g, const struct batch_size *largest);
extern const struct c_dialect cuda_c;
