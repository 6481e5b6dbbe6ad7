/* Rotary positions, for x [n, heads * head_size]. In each head, columns j and j + half are a point
 * in the plane, which turns by angle j of the row's position. It sets
 *
 *     y[j] = x[j] cos - x[j + half] sin        y[j + half] = x[j + half] cos + x[j] sin
 *
 * A row of the table has a position's cosines, and then its sines. `transpose_a` negates the sines,
 * which gives the gradient. */
#include "kernels/kernel.h"
#include "kernels/vector.h"

enum { Y, X, POSITIONS, ANGLES };

static void rotate_row(const struct job *job, size_t row) {
    struct view table = job->operands[ANGLES];
    const float *angles =
        row_of(table, (size_t)((const int32_t *)job->operands[POSITIONS].data)[row]);
    ptrdiff_t half = (ptrdiff_t)table.cols / 2;
    float sign = job->call->options.transpose_a ? -1 : 1;
    for (size_t head = 0; head < job->cols; head += table.cols) {
        const float *x = row_of(job->operands[X], row) + head;
        float *y = row_of(job->operands[Y], row) + head;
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

const struct ginc_kernel ginc_rotate = {
    .name = "rotate", .result_count = 1, .cut = cut_by_rows, .run = run_rotate};
