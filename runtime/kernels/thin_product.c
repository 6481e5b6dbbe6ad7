/* C [m, n] = A [m, k] B [k, n], for a small m. It sets C. A task has a strip of its columns. */
#include "kernels/thin_product.h"

#include "kernels/blocked_product.h"

enum {
    MOST_ROWS = 6,
    MOST_PANELS = 2,
    SMALLEST_TASK = 1 << 13, /* floats of B */
    STEPS_AT_ONCE = 8,       /* rows of a plain B that are read side by side */
    LONGEST_STRIP = 1 << 15, /* so that its sums fit in the workspace */
};

bool is_thin_product(const struct job *job) {
    return job->rows <= MOST_ROWS && !job->call->options.transpose_a && !job->adds &&
           job->operands[A].cols > 0;
}

void cut_thin_product(struct job *job) {
    size_t worthwhile = job->operands[A].cols * job->cols / SMALLEST_TASK;
    job->row_parts = job->rows > 0;
    size_t threads =
        max_size(min_size(min_size(job->threads, worthwhile), job->cols / SUM_LANES), 1);
    job->col_parts = round_up(max_size(divide_up(job->cols, LONGEST_STRIP), 1), threads);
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

/* For a transposed B, whose rows `panel` are up to LANES columns of C. Each square of it is turned
 * in registers, so that a lane still adds its column up in order. */
INLINE void multiply_panel(const struct job *job, size_t left, struct patch panel,
                           struct patch next, size_t rows, bool is_whole, enum ginc_dtype dtype) {
    const float *a = job->operands[A].data;
    size_t depth = cols_of(panel, dtype);
    struct fetcher fetcher = {next};
    vec sums[MOST_ROWS] = {0};
    for (size_t k = 0; k < depth; k += LANES) {
        vec square[LANES];
        UNROLL for (size_t i = 0; i < LANES; i++) {
            size_t row = is_whole ? i : min_size(i, panel.rows - 1);
            square[i] = load_from(panel, row, k, dtype);
            if (i * LANES * ginc_dtype_bytes(dtype) % LINE_BYTES == 0)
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

/* The same for whole panels of bfloat16. Values are turned in pairs, which halves that work. A
 * panel's sums wait for each other, so several panels go at once. `next` lies in one piece. */
INLINE void multiply_pairs(const struct job *job, size_t left, struct patch b, uintptr_t next,
                           size_t rows, size_t panels) {
    const float *a = job->operands[A].data;
    vec sums[MOST_PANELS][MOST_ROWS] = {0};
    for (size_t k = 0; k < b.cols; k += LANES) {
        UNROLL for (size_t p = 0; p < panels; p++) {
            vec square[LANES];
            UNROLL for (size_t i = 0; i < LANES; i++) {
                square[i] = vec_load(b.first + (p * LANES + i) * b.stride + k);
                if (i * LANES % LINE_FLOATS == 0)
                    fetch_line(next += LINE_BYTES);
            }
            vec_transpose(square);
            UNROLL for (size_t i = 0; i < LANES; i++) {
                vec even = (vec)((vec_bits)square[i] << 16),
                    odd = (vec)((vec_bits)square[i] & 0xFFFF0000);
                UNROLL for (size_t r = 0; r < rows; r++) {
                    const float *factors = a + 2 * (r * b.cols + k + i);
                    sums[p][r] = vec_fma(vec_splat(factors[0]), even, sums[p][r]);
                    sums[p][r] = vec_fma(vec_splat(factors[1]), odd, sums[p][r]);
                }
            }
        }
    }
    UNROLL for (size_t p = 0; p < panels; p++) {
        UNROLL for (size_t r = 0; r < rows; r++) {
            vec_store(row_of(job->operands[C], r) + left + p * LANES, sums[p][r]);
        }
    }
}

INLINE void multiply_transposed(const struct job *job, struct ginc_block strip, size_t rows,
                                enum ginc_dtype dtype) {
    struct view b = job->operands[B];
    struct patch rest =
        patch_of(b, (struct ginc_block){.top = strip.left, .bottom = strip.right, .right = b.cols});
    size_t left = strip.left, panels = rows <= MOST_PANELS ? MOST_PANELS : 1;
    for (; dtype == GINC_BF16 && rest.cols % LANES == 0 && rest.rows >= panels * LANES;
         left += panels * LANES) {
        struct patch taken = take_rows(&rest, panels * LANES);
        multiply_pairs(job, left, taken,
                       (uintptr_t)(rest.rows ? rest : job->upcoming).first - LINE_BYTES, rows,
                       panels);
    }
    for (; left < strip.right; left += LANES) {
        struct patch panel = take_rows(&rest, LANES), next = rest.rows ? rest : job->upcoming;
        if (panel.rows == LANES && b.cols % LANES == 0)
            multiply_panel(job, left, panel, next, rows, true, dtype);
        else
            multiply_panel(job, left, panel, next, rows, false, dtype);
    }
}

/* For a plain B: adds the product with `steps` of its rows, from `first` on, to `to`. The
 * CPU's own prefetchers follow the rows side by side, and `ahead` reaches those that come next. */
INLINE void add_steps(const struct job *job, struct ginc_block strip, struct view to, size_t first,
                      size_t steps, struct patch ahead, size_t rows, enum ginc_dtype dtype) {
    struct view a = job->operands[A], b = job->operands[B];
    struct patch from = patch_of(
        b, (struct ginc_block){
               .top = first, .bottom = first + steps, .left = strip.left, .right = strip.right});
    size_t width = ginc_dtype_bytes(dtype);
    for (size_t j = 0; j < to.cols; j += LANES) {
        vec sums[MOST_ROWS];
        UNROLL for (size_t r = 0; r < rows; r++) {
            sums[r] = first ? vec_load(row_of(to, r) + j) : (vec){0};
        }
        UNROLL for (size_t i = 0; i < steps; i++) {
            vec across = load_from(from, i, j, dtype);
            if (j * width % LINE_BYTES == 0)
                fetch_from(ahead, i, j, dtype);
            UNROLL for (size_t r = 0; r < rows; r++) {
                sums[r] = vec_fma(vec_splat(row_of(a, r)[first + i]), across, sums[r]);
            }
        }
        UNROLL for (size_t r = 0; r < rows; r++) {
            vec_store(row_of(to, r) + j, sums[r]);
        }
    }
}

/* The strip is summed in the workspace. In C itself, each core's hardware prefetcher would keep
 * taking lines from the next core's strip. */
INLINE void multiply_plain(const struct job *job, struct ginc_block strip,
                           struct product_workspace *workspace, size_t rows,
                           enum ginc_dtype dtype) {
    size_t cols = strip.right - strip.left;
    struct view b = job->operands[B], c = job->operands[C];
    struct view sums = {.data = workspace->b, .rows = rows, .cols = round_up(cols, LANES)};
    struct patch rest = patch_of(
        b, (struct ginc_block){.bottom = b.rows, .left = strip.left, .right = strip.right});
    size_t k = 0;
    for (; k + STEPS_AT_ONCE <= b.rows; k += STEPS_AT_ONCE) {
        take_rows(&rest, STEPS_AT_ONCE);
        add_steps(job, strip, sums, k, STEPS_AT_ONCE,
                  rest.rows || !job->upcoming.rows ? rest : job->upcoming, rows, dtype);
    }
    for (; k < b.rows; k++)
        add_steps(job, strip, sums, k, 1, rest, rows, dtype);
    store_block(row_of(c, 0) + strip.left, c.cols, sums.data, sums.cols, rows, cols);
}

/* Inlined with a constant `rows`, which keeps the sums in registers. */
INLINE void multiply_rows(const struct job *job, struct ginc_block strip, void *workspace,
                          size_t rows, enum ginc_dtype dtype) {
    if (job->call->options.transpose_b)
        multiply_transposed(job, strip, rows, dtype);
    else
        multiply_plain(job, strip, workspace, rows, dtype);
}

INLINE void multiply_as(const struct job *job, struct ginc_block strip, void *workspace,
                        enum ginc_dtype dtype) {
    if (job->rows == 1)
        multiply_rows(job, strip, workspace, 1, dtype);
    else if (job->rows == 2)
        multiply_rows(job, strip, workspace, 2, dtype);
    else if (job->rows == 3)
        multiply_rows(job, strip, workspace, 3, dtype);
    else if (job->rows == 4)
        multiply_rows(job, strip, workspace, 4, dtype);
    else if (job->rows == 5)
        multiply_rows(job, strip, workspace, 5, dtype);
    else
        multiply_rows(job, strip, workspace, MOST_ROWS, dtype);
}

void run_thin_product(const struct job *job, size_t task, void *workspace) {
    struct ginc_block strip = strip_of(job, task);
    if (job->operands[B].dtype == GINC_BF16)
        multiply_as(job, strip, workspace, GINC_BF16);
    else if (job->operands[B].dtype == GINC_F16)
        multiply_as(job, strip, workspace, GINC_F16);
    else
        multiply_as(job, strip, workspace, GINC_F32);
    finish_block(job, strip);
}
