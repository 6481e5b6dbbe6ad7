/* C [m, n] = A [m, k] B [k, n], for a small m. It sets C. A task has a strip of its columns. */
#include "kernels/thin_product.h"

#include "kernels/lookahead.h"

enum { C, A, B };
enum {
    MOST_ROWS = 6,
    SMALLEST_TASK = 1 << 13, /* floats of B */
    STEPS_AT_ONCE = 8,       /* rows of a plain B that are read side by side */
    LINE_FLOATS = LINE_BYTES / sizeof(float),
};

bool is_thin_product(const struct job *job) {
    return job->rows <= MOST_ROWS && !job->call->options.transpose_a && !job->adds &&
           job->operands[A].cols > 0;
}

void cut_thin_product(struct job *job) {
    size_t worthwhile = job->operands[A].cols * job->cols / SMALLEST_TASK;
    job->row_parts = job->rows > 0;
    job->col_parts =
        max_size(min_size(min_size(job->threads, worthwhile), job->cols / SUM_LANES), 1);
}

static struct ginc_block strip_of(const struct job *job, size_t task) {
    return task_block(job, task, 1, SUM_LANES);
}

struct patch first_thin_read(const struct job *job, size_t task) {
    struct ginc_block strip = strip_of(job, task);
    struct view b = job->operands[B];
    if (job->call->options.transpose_b)
        return patch_of(b, (struct ginc_block){.top = strip.left,
                                               .bottom = min_size(strip.left + LANES, strip.right),
                                               .right = b.cols});
    strip.bottom = min_size(STEPS_AT_ONCE, b.rows);
    return patch_of(b, strip);
}

/* Prefetches a patch a line at a time. Past its end, it stays on the last row. */
struct fetcher {
    struct patch rest;
    size_t column;
};

INLINE void fetch_next(struct fetcher *fetcher) {
    fetch_line((uintptr_t)fetcher->rest.first + fetcher->column * sizeof(float));
    fetcher->column += LINE_FLOATS;
    if (fetcher->column >= fetcher->rest.cols) {
        fetcher->column = 0;
        take_rows(&fetcher->rest, 1);
    }
}

/* For a transposed B, whose rows `panel` are up to LANES columns of C. Each square of it is turned
 * in registers, so that a lane still adds its column up in order. */
INLINE void multiply_panel(const struct job *job, size_t left, struct patch panel,
                           struct patch next, size_t rows, bool is_whole) {
    const float *a = job->operands[A].data;
    size_t depth = panel.cols;
    struct fetcher fetcher = {next};
    vec sums[MOST_ROWS] = {0};
    for (size_t k = 0; k < depth; k += LANES) {
        vec square[LANES];
        UNROLL for (size_t i = 0; i < LANES; i++) {
            size_t row = is_whole ? i : min_size(i, panel.rows - 1);
            square[i] = vec_load(panel.first + row * depth + k);
            if (i * LANES % LINE_FLOATS == 0)
                fetch_next(&fetcher);
        }
        vec_transpose(square);
        UNROLL for (size_t i = 0; i < LANES; i++) {
            UNROLL for (size_t r = 0; r < rows; r++) {
                if (is_whole || k + i < depth)
                    sums[r] = vec_fma(vec_splat(a[r * depth + k + i]), square[i], sums[r]);
            }
        }
    }
    UNROLL for (size_t r = 0; r < rows; r++) {
        vec_store_some(row_of(job->operands[C], r) + left, sums[r], (ptrdiff_t)panel.rows);
    }
}

INLINE void multiply_transposed(const struct job *job, struct ginc_block strip, size_t rows) {
    struct view b = job->operands[B];
    struct patch rest =
        patch_of(b, (struct ginc_block){.top = strip.left, .bottom = strip.right, .right = b.cols});
    for (size_t left = strip.left; left < strip.right; left += LANES) {
        struct patch panel = take_rows(&rest, LANES), next = rest.rows ? rest : job->upcoming;
        if (panel.rows == LANES && panel.cols % LANES == 0)
            multiply_panel(job, left, panel, next, rows, true);
        else
            multiply_panel(job, left, panel, next, rows, false);
    }
}

/* For a plain B: adds the product with `steps` of its rows, from `first` on. C stays in cache. The
 * CPU's own prefetchers follow the rows side by side, and `ahead` reaches those that come next. */
INLINE void add_steps(const struct job *job, struct ginc_block strip, size_t first, size_t steps,
                      struct patch ahead, size_t rows) {
    struct view a = job->operands[A], b = job->operands[B], c = job->operands[C];
    const float *from = row_of(b, first) + strip.left;
    float *to = row_of(c, 0) + strip.left;
    ptrdiff_t cols = (ptrdiff_t)(strip.right - strip.left);
    for (ptrdiff_t j = 0; j < cols; j += LANES) {
        vec sums[MOST_ROWS];
        UNROLL for (size_t r = 0; r < rows; r++) {
            sums[r] = vec_load_some(to + r * c.cols + j, first ? cols - j : 0);
        }
        UNROLL for (size_t i = 0; i < steps; i++) {
            vec across = vec_load(from + i * b.cols + j);
            if (j % LINE_FLOATS == 0)
                fetch_line((uintptr_t)ahead.first + (i * ahead.stride + (size_t)j) * sizeof(float));
            UNROLL for (size_t r = 0; r < rows; r++) {
                sums[r] = vec_fma(vec_splat(row_of(a, r)[first + i]), across, sums[r]);
            }
        }
        UNROLL for (size_t r = 0; r < rows; r++) {
            vec_store_some(to + r * c.cols + j, sums[r], cols - j);
        }
    }
}

INLINE void multiply_plain(const struct job *job, struct ginc_block strip, size_t rows) {
    struct view b = job->operands[B];
    struct patch rest = patch_of(
        b, (struct ginc_block){.bottom = b.rows, .left = strip.left, .right = strip.right});
    size_t k = 0;
    for (; k + STEPS_AT_ONCE <= b.rows; k += STEPS_AT_ONCE) {
        take_rows(&rest, STEPS_AT_ONCE);
        add_steps(job, strip, k, STEPS_AT_ONCE,
                  rest.rows || !job->upcoming.rows ? rest : job->upcoming, rows);
    }
    for (; k < b.rows; k++)
        add_steps(job, strip, k, 1, rest, rows);
}

/* Inlined with a constant `rows`, which keeps the sums in registers. */
INLINE void multiply_rows(const struct job *job, struct ginc_block strip, size_t rows) {
    if (job->call->options.transpose_b)
        multiply_transposed(job, strip, rows);
    else
        multiply_plain(job, strip, rows);
}

void run_thin_product(const struct job *job, size_t task) {
    struct ginc_block strip = strip_of(job, task);
    UNROLL for (size_t rows = 1; rows <= MOST_ROWS; rows++) {
        if (rows == job->rows)
            multiply_rows(job, strip, rows);
    }
    finish_block(job, strip);
}
