/* Sums down columns, which are the gradients of biases and scales. Rows are added in order. */
#include "kernels/kernel.h"
#include "kernels/vector.h"

enum { STRIP_VECTORS = 4, STRIP_COLS = STRIP_VECTORS * LANES };

static void cut_by_strips(struct job *job) {
    job->row_parts = 1;
    job->col_parts = divide_up(job->cols, STRIP_COLS);
}

/* With `is_scale_grad`, each term is multiplied by the normalised x at its place. */
INLINE void sum_strip(const struct job *job, size_t task, bool is_scale_grad) {
    struct view terms = job->operands[1];
    size_t left = task * STRIP_COLS;
    ptrdiff_t width = (ptrdiff_t)(job->cols - left);
    vec sums[STRIP_VECTORS] = {0};
    UNROLL for (ptrdiff_t v = 0; v < STRIP_VECTORS; v++) {
        if (job->adds)
            sums[v] =
                vec_load_some(row_of(job->operands[0], 0) + left + v * LANES, width - v * LANES);
    }
    for (size_t row = 0; row < terms.rows; row++) {
        UNROLL for (ptrdiff_t v = 0; v < STRIP_VECTORS; v++) {
            ptrdiff_t j = v * LANES;
            vec term = vec_load_some(row_of(terms, row) + left + j, width - j);
            if (is_scale_grad) {
                const float *moments = row_of(job->operands[3], row);
                vec x = vec_load_some(row_of(job->operands[2], row) + left + j, width - j);
                sums[v] = vec_fma(term, (x - moments[0]) * moments[1], sums[v]);
            } else {
                sums[v] += term;
            }
        }
    }
    UNROLL for (ptrdiff_t v = 0; v < STRIP_VECTORS; v++) {
        vec_store_some(row_of(job->operands[0], 0) + left + v * LANES, sums[v], width - v * LANES);
    }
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

const struct ginc_kernel ginc_layer_norm_scale_grad = {.name = "layer_norm_scale_grad",
                                                       .result_count = 1,
                                                       .cut = cut_by_strips,
                                                       .run = run_scale_grad};
