/* Rotary positions. In each head, column i and column i + half are a point that turns. */
#include "kernels/kernel.h"
#include "kernels/vector.h"

static void rotate_row(const struct job *job, size_t row) {
    struct view table = job->operands[3];
    const float *angles = row_of(table, (size_t)((const int32_t *)job->operands[2].data)[row]);
    ptrdiff_t half = (ptrdiff_t)table.cols / 2;
    float sign = job->call->options.transpose_a ? -1 : 1;
    for (size_t head = 0; head < job->cols; head += table.cols) {
        const float *x = row_of(job->operands[1], row) + head;
        float *y = row_of(job->operands[0], row) + head;
        for (ptrdiff_t j = 0, n = half; j < half; j += LANES, n -= LANES) {
            vec cosine = vec_load_some(angles + j, n),
                sine = sign * vec_load_some(angles + half + j, n);
            vec first = vec_load_some(x + j, n), second = vec_load_some(x + half + j, n);
            vec_store_some(y + j, vec_fma(first, cosine, -second * sine), n);
            vec_store_some(y + half + j, vec_fma(second, cosine, first * sine), n);
        }
    }
}

static void run_rotate(const struct job *job, size_t task, void *workspace) {
    (void)workspace;
    run_by_rows(job, task, rotate_row);
}

const struct ginc_kernel ginc_rotate = {"rotate", 1, cut_by_rows, .run = run_rotate};
