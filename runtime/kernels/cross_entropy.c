/* Softmax cross-entropy of logits [n, classes], against one label for each row. It sets
 *
 *     log_sum_exp[i] = ln of the sum over j of e^logits[i, j]
 *     losses[i] = log_sum_exp[i] - logits[i, labels[i]]
 *
 * The row's largest logit is taken out first, so no exponential overflows. */
#include "kernels/elementary.h"
#include "kernels/kernel.h"

enum { LOSSES, LOG_SUM_EXP, LOGITS, LABELS };

static void cut_logits(struct job *job) {
    job->row_parts = count_row_tasks(job->rows, job->operands[LOGITS].cols, job->threads);
    job->col_parts = 1;
}

/* Lanes past the end of the row are -inf, which changes neither the largest nor the sum. */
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
    const float *logits = row_of(job->operands[LOGITS], row);
    const int32_t *labels = job->operands[LABELS].data;
    float top, log_sum = log_sum_of_exponentials(logits, job->operands[LOGITS].cols, &top);
    *row_of(job->operands[LOSSES], row) = (top - logits[labels[row]]) + log_sum;
    *row_of(job->operands[LOG_SUM_EXP], row) = top + log_sum;
}

static void run_cross_entropy(const struct job *job, size_t task, void *workspace) {
    (void)workspace;
    run_by_rows(job, task, score_row);
}

const struct ginc_kernel ginc_cross_entropy = {
    .name = "cross_entropy", .result_count = 2, .cut = cut_logits, .run = run_cross_entropy};
