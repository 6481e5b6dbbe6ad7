/* Small reductions that only some losses and optimizers need. Each sets its results. */
#include "kernels/elementary.h"
#include "kernels/kernel.h"

/* largest[i] = the largest of x[i, :], or NaN if the row has one. */
static void largest_of_row(const struct job *job, size_t row) {
    const float *x = row_of(job->operands[1], row);
    float top = x[0];
    for (size_t j = 1; j < job->operands[1].cols; j++)
        top = x[j] > top || isnan(x[j]) ? x[j] : top;
    *row_of(job->operands[0], row) = top;
}

static void run_row_max(const struct job *job, size_t task, void *workspace) {
    (void)workspace;
    run_by_rows(job, task, largest_of_row);
}

const struct ginc_kernel ginc_row_max = {
    .name = "row_max", .result_count = 1, .cut = cut_by_rows, .run = run_row_max};

static void cut_by_input_rows(struct job *job) {
    job->row_parts = count_row_tasks(job->rows, job->operands[2].cols, job->threads);
    job->col_parts = 1;
}

/* a_sums[i] = the sum of a[i, :]^2, and likewise for b. The fused loop runs on each row first, so a
 * row that it makes is summed while it is in cache. */
static void run_row_squares(const struct job *job, size_t task, void *workspace) {
    (void)workspace;
    struct ginc_block block = task_block(job, task, 1, 1);
    size_t cols = job->operands[2].cols;
    for (size_t row = block.top; row < block.bottom; row++) {
        finish_block(job, (struct ginc_block){.top = row, .bottom = row + 1, .right = cols});
        for (size_t i = 0; i < 2; i++)
            *row_of(job->operands[i], row) =
                sum_of_squares(row_of(job->operands[2 + i], row), cols);
    }
}

const struct ginc_kernel ginc_row_squares = {
    .name = "row_squares", .result_count = 2, .cut = cut_by_input_rows, .run = run_row_squares};

/* logits [tokens, 2] scores each token as the span's start, and as its end. With each softmax taken
 * over the example's tokens, and targets counted from its first token:
 *
 *     loss = the mean over the two sides of -ln softmax(logits)[target]
 *     dlogits = (softmax(logits) - one_hot(target)) / 2, and 0 for padding */
static void score_span(const struct job *job, size_t example) {
    enum { LOSSES, DLOGITS, LOGITS, FIRSTS, LASTS, TARGETS };
    struct view dlogits = job->operands[DLOGITS], logits = job->operands[LOGITS];
    size_t first = (size_t)((const int32_t *)job->operands[FIRSTS].data)[example];
    size_t last = (size_t)((const int32_t *)job->operands[LASTS].data)[example];
    size_t end = example + 1 < job->rows
                     ? (size_t)((const int32_t *)job->operands[FIRSTS].data)[example + 1]
                     : dlogits.rows;
    memset(row_of(dlogits, last + 1), 0,
           (end - last - 1) * dlogits.cols * sizeof(float)); /* padding */
    float loss = 0;
    for (size_t side = 0; side < 2; side++) {
        size_t target = first + (size_t)row_of(job->operands[TARGETS], example)[side];
        float top = -INFINITY, total = 0;
        for (size_t t = first; t <= last; t++)
            top = row_of(logits, t)[side] > top ? row_of(logits, t)[side] : top;
        for (size_t t = first; t <= last; t++)
            total += row_of(dlogits, t)[side] =
                vec_exp(vec_splat(row_of(logits, t)[side] - top))[0];
        for (size_t t = first; t <= last; t++)
            row_of(dlogits, t)[side] =
                0.5f * (row_of(dlogits, t)[side] / total - (float)(t == target));
        loss += 0.5f * ((top - row_of(logits, target)[side]) + scalar_log(total));
    }
    *row_of(job->operands[LOSSES], example) = loss;
}

static void run_span_loss(const struct job *job, size_t task, void *workspace) {
    (void)workspace;
    run_by_rows(job, task, score_span);
}

const struct ginc_kernel ginc_span_loss = {
    .name = "span_loss", .result_count = 2, .cut = cut_by_rows, .run = run_span_loss};
