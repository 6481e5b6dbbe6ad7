/* Softmax cross-entropy against one right class per row. */
#include "kernels/elementary.h"
#include "kernels/kernel.h"

static void cut_logits(struct job *job) {
    job->row_parts = count_row_tasks(job->rows, job->operands[2].cols, job->threads);
    job->col_parts = 1;
}

INLINE vec load_logits(const float *from, ptrdiff_t count) {
    vec x = vec_load_some(from, count);
    return count < LANES ? vec_select(vec_first(count), x, vec_splat(-INFINITY)) : x;
}

float log_sum_of_exponentials(const float *row, size_t count, float *top) {
    ptrdiff_t cols = (ptrdiff_t)count;
    vec tops = vec_splat(-INFINITY);
    for (ptrdiff_t j = 0; j < cols; j += LANES)
        tops = vec_max(load_logits(row + j, cols - j), tops);
    float largest = tops[0];
    for (int i = 1; i < LANES; i++)
        largest = tops[i] > largest ? tops[i] : largest;

    struct row_sum sum = {0};
    FOR_EACH_VECTOR (j, p, cols)
        sum.part[p] += vec_exp(load_logits(row + j, cols - j) - largest);
    *top = largest;
    return scalar_log(row_sum_total(&sum));
}

static void score_row(const struct job *job, size_t row) {
    const float *logits = row_of(job->operands[2], row);
    const int32_t *labels = job->operands[3].data;
    float top, log_sum = log_sum_of_exponentials(logits, job->operands[2].cols, &top);
    *row_of(job->operands[0], row) = (top - logits[labels[row]]) + log_sum;
    *row_of(job->operands[1], row) = top + log_sum;
}

static void run_cross_entropy(const struct job *job, size_t task, void *workspace) {
    (void)workspace;
    run_by_rows(job, task, score_row);
}

const struct ginc_kernel ginc_cross_entropy = {
    .name = "cross_entropy", .result_count = 2, .cut = cut_logits, .run = run_cross_entropy};
