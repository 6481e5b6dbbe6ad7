/* Sums down the columns of [n, cols], which are the gradients of biases and scales.
 *
 *     sum_rows:               sum[j] = the sum over i of x[i, j]
 *     layer_norm_scale_grad:  dscale[j] = the sum over i of dy[i, j] (x[i, j] - mean[i]) rstd[i]
 *
 * Both set their result, unless the job `adds`. A task has a strip of columns, and adds its rows in
 * order. */
#include "kernels/kernel.h"
#include "kernels/vector.h"

enum {
    NARROWEST = 64,   /* columns in a strip: shorter runs of many rows come slowly from memory */
    WIDEST = 1024,    /* its sums then take 4 KiB, and stay in the first-level cache */
    ROWS_AT_ONCE = 8, /* for each load and store of the sums */
};

static void cut_by_strips(struct job *job) {
    job->row_parts = 1;
    job->col_parts = max_size(divide_up(job->cols, WIDEST),
                              min_size(job->threads, divide_up(job->cols, NARROWEST)));
}

/* Adds `rows` rows from `top` on to the block's sums. */
INLINE void add_rows(const struct job *job, struct ginc_block block, size_t top, size_t rows,
                     bool is_scale_grad) {
    struct view terms = job->operands[1], inputs = job->operands[2], moments = job->operands[3];
    float *sums = job->operands[0].data;
    for (size_t j = block.left; j < block.right; j += LANES) {
        ptrdiff_t count = (ptrdiff_t)(block.right - j);
        vec sum = vec_load_some(sums + j, count);
        UNROLL for (size_t i = 0; i < rows; i++) {
            vec term = vec_load(row_of(terms, top + i) + j);
            if (is_scale_grad) {
                const float *moment = row_of(moments, top + i);
                vec x = vec_load(row_of(inputs, top + i) + j);
                sum = vec_fma(term, (x - moment[0]) * moment[1], sum);
            } else {
                sum += term;
            }
        }
        vec_store_some(sums + j, sum, count);
    }
}

INLINE void sum_strip(const struct job *job, size_t task, bool is_scale_grad) {
    struct ginc_block block = task_block(job, task, 1, SUM_LANES);
    if (!job->adds)
        memset(row_of(job->operands[0], 0) + block.left, 0,
               (block.right - block.left) * sizeof(float));
    size_t top = 0, rows = job->operands[1].rows;
    for (; top + ROWS_AT_ONCE <= rows; top += ROWS_AT_ONCE)
        add_rows(job, block, top, ROWS_AT_ONCE, is_scale_grad);
    for (; top < rows; top++)
        add_rows(job, block, top, 1, is_scale_grad);
}

static void run_sum_rows(const struct job *job, size_t task, void *workspace) {
    (void)workspace;
    sum_strip(job, task, false);
}

static void run_scale_grad(const struct job *job, size_t task, void *workspace) {
    (void)workspace;
    sum_strip(job, task, true);
}

const struct ginc_kernel ginc_sum_rows = {
    .name = "sum_rows", .result_count = 1, .cut = cut_by_strips, .run = run_sum_rows};

const struct ginc_kernel ginc_layer_norm_scale_grad = {
    .name = "layer_norm_scale_grad",
    .result_count = 1,
    .cut = cut_by_strips,
    .run = run_scale_grad,
};
