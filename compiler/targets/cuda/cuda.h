/* cuda.h: the parts of the target for NVIDIA's GPUs. */
#pragma once

#include "ginc/gpu.h"
#include "targets/c/text.h"
#include "targets/target.h"

/* Its passes, before and after mixed precision. */
struct graph *fit_to_gpu(const struct graph *g, const struct batch_size *largest);
struct graph *fuse_rows(const struct graph *g, const struct batch_size *largest);

/* tiling.c: how a loop is spread over threads. */
size_t thread_width(const struct loop *loop);
struct ginc_gpu_tiling tile_loop(const struct loop *loop);
/* Of any loop with sums down so many columns, but for its lanes. */
struct ginc_gpu_tiling tile_column_sums(size_t cols);
/* The first argument that has a row for each of the loop's. */
size_t shape_argument(const struct loop *loop);
/* Whether a loop can add along rows of that width. */
bool row_fits_a_block(size_t cols);

/* dialect.c */
extern const struct c_dialect cuda_c;

/* cost.c */
struct step_cost count_gpu_step(struct arena *arena, const struct loop_program *program,
                                const struct batch_size *batch, size_t microbatches);
