/* jobs.h: runs one kernel on a GPU, real or emulated, and compares its results with a reference. */
#pragma once

#include "../unit/samples.h"
#include "devices/cuda/queue.h"
#include "kernels/kernel.h"

enum { MEMORY_BYTES = 24 << 20 };

extern struct gpu_queue queue;
/* A job's tensors are laid out in the first `used` bytes of `image`, which go to the GPU and come
 * back. */
extern char image[MEMORY_BYTES];
extern size_t used;

/* 0, or the status with which to end. */
int open_gpu(void);
/* Without values, it starts as NaN, as does a margin after it. */
struct gpu_view place(const double *values, size_t rows, size_t cols, enum ginc_dtype dtype);
double value_at(struct gpu_view view, size_t i);
/* Plans it, with no more workspace than it asks for, and runs it twice. */
void run(const struct ginc_kernel *kernel, const struct gpu_job *job);
/* The tolerance is a share of the largest value, or of `least_scale` if that is more. */
void check_close(const char *name, struct gpu_view found, struct matrix wanted,
                 enum ginc_dtype dtype, double least_scale);
/* So that the 16-bit types hold the inputs exactly. */
void coarsen_leaves(struct sample *s);

/* test_attention.c */
void attention_matches_the_reference_in_a_bucket(void **state);
