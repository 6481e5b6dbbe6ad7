#include "targets/target.h"
#include "targets/cuda/cuda.h"

/* An embedding's gradient is dense here, since a pass over the table costs a GPU little. */
const struct target cuda_target = {
    .description = "NVIDIA GPUs",
    .device = "gpu",
    .fit = fit_to_gpu,
    .finish = fuse_rows,
    .joins_products = true,
    .has_flash_attention = true,
    .batches_calls = true,
    .fusion = FUSE_TO_SAVE_BYTES,
    .has_tf32 = true,
    .count_step = count_gpu_step,
    .stores_16_bits = true,
    .kernel_prefix = "gpu_",
    .matmul = "matmul",
    .dialect = &cuda_c,
    .needs_nvcc = true,
};
