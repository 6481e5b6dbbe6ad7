#include "targets/target.h"
#include "targets/cuda/cuda.h"

/* An embedding's gradient is dense here, since a pass over the table costs a GPU little. */
const struct target cuda_target = {
    .description = "NVIDIA GPUs",
    .device = "gpu",
    .fit = fit_to_gpu,
    .stores_16_bits = true,
    .kernel_prefix = "gpu_",
    .matmul = "matmul",
    .dialect = &cuda_c,
    .needs_nvcc = true,
};
