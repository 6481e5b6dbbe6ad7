/* Small reductions that only some losses and optimizers need. */
#include "kernels/elementary.h"
#include "kernels/kernel.h"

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

const struct ginc_kernel ginc_row_max = {"row_max", 1, cut_by_rows, .run = run_row_max};

static void cut_by_input_rows(struct job *job) {
    job->row_parts = count_row_tasks(job->rows, job->operands[2].cols, job->threads);
    job->col_parts = 1;
}

static void run_row_squares(const struct job *job, size_t task, void *workspace) {
    (void)workspace;
    struct ginc_block block = task_block(job, task, 1, 1);
    size_t cols = job->operands[2].cols;
    for (size_t row = block.top; row < block.bottom; row++) {
        finish_block(job, (struct ginc_block){row, row + 1, 0, cols});
        for (size_t i = 0; i < 2; i++)
            *row_of(job->operands[i], row) =
                sum_of_squares(row_of(job->operands[2 + i], row), cols);
    }
}

const struct ginc_kernel ginc_row_squares = {"row_squares", 2, cut_by_input_rows,
                                             .run = run_row_squares};

/* The mean of two cross-entropies over an example's tokens: for the start, and for the end. */
static void score_span(const struct job *job, size_t example) {
    struct view slopes = job->operands[1], logits = job->operands[2];
    size_t first = (size_t)((const int32_t *)job->operands[3].data)[example];
    size_t last = (size_t)((const int32_t *)job->operands[4].data)[example];
    size_t end = example + 1 < job->rows
                     ? (size_t)((const int32_t *)job->operands[3].data)[example + 1]
                     : slopes.rows;
    memset(row_of(slopes, last + 1), 0,
           (end - last - 1) * slopes.cols * sizeof(float)); /* padding */
    float loss = 0;
    for (size_t side = 0; side < 2; side++) {
        size_t target = first + (size_t)row_of(job->operands[5], example)[side];
        float top = -INFINITY, total = 0;
        for (size_t t = first; t <= last; t++)
            top = row_of(logits, t)[side] > top ? row_of(logits, t)[side] : top;
        for (size_t t = first; t <= last; t++)
            total += row_of(slopes, t)[side] = vec_exp(vec_splat(row_of(logits, t)[side] - top))[0];
        for (size_t t = first; t <= last; t++)
            row_of(slopes, t)[side] =
                0.5f * (row_of(slopes, t)[side] / total - (float)(t == target));
        loss += 0.5f * ((top - row_of(logits, target)[side]) + scalar_log(total));
    }
    *row_of(job->operands[0], example) = loss;
}

static void run_span_loss(const struct job *job, size_t task, void *workspace) {
    (void)workspace;
    run_by_rows(job, task, score_span);
}

const struct ginc_kernel ginc_span_loss = {"span_loss", 2, cut_by_rows, .run = run_span_loss};
