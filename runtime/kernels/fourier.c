/* The real part of each example's two-dimensional Fourier transform. For x [length, cols] it sets
 *
 *     y[p, q] = the sum over n and m of x[n, m] cos(2 pi (p n / length + q m / cols))
 *
 * Since x is real, that takes half the work of a complex transform. The first phase goes down the
 * columns, with two real ones in each complex transform. Their spectra are symmetric, so they fit
 * in y: frequency p has its real part in row p, and its imaginary part in row length - p. The
 * second phase goes across each such pair of rows, in place, and y[-p, -q] = y[p, q] gives both. */
#include "kernels/fft.h"
#include "kernels/kernel.h"

enum { Y, X, DOWN, ACROSS };
enum { STRIP = 16 }; /* the columns or frequencies of one task: a cache line, whole vectors */

static size_t length_of(const struct job *job) {
    return job->operands[DOWN].rows;
}

/* -index, modulo `size`. */
static size_t mirror(size_t index, size_t size) {
    return index ? size - index : 0;
}

/* For a vector of columns from `left` on, in the example that starts at row `top`. Column j is the
 * real part of a transform's input, and column j + half its imaginary part. */
static void transform_columns(const struct job *job, size_t top, size_t left,
                              struct complex_vec *values) {
    size_t length = length_of(job), half = divide_up(job->cols, 2);
    ptrdiff_t firsts = (ptrdiff_t)(half - left), seconds = (ptrdiff_t)(job->cols - half - left);
    for (size_t n = 0; n < length; n++) {
        const float *x = row_of(job->operands[X], top + n) + left;
        values[n] =
            (struct complex_vec){vec_load_some(x, firsts), vec_load_some(x + half, seconds)};
    }
    values = fft(values, length, job->call->options.down, job->operands[DOWN].data);
    for (size_t p = 0; 2 * p <= length; p++) {
        struct complex_vec a = values[p], b = values[mirror(p, length)];
        float *imaginary = row_of(job->operands[Y], top + mirror(p, length)) + left;
        float *real = row_of(job->operands[Y], top + p) + left;
        vec_store_some(imaginary, (a.im - b.im) * 0.5f, firsts);
        vec_store_some(imaginary + half, (b.re - a.re) * 0.5f, seconds);
        /* Where p is its own mirror, these overwrite the imaginary parts, which are zero. */
        vec_store_some(real, (a.re + b.re) * 0.5f, firsts);
        vec_store_some(real + half, (a.im + b.im) * 0.5f, seconds);
    }
}

static void cut_down(struct job *job) {
    job->row_parts = job->rows / length_of(job);
    job->col_parts = divide_up(divide_up(job->cols, 2), STRIP);
}

static void run_down(const struct job *job, size_t task, void *workspace) {
    size_t top = task / job->col_parts * length_of(job), left = task % job->col_parts * STRIP;
    for (size_t end = min_size(left + STRIP, divide_up(job->cols, 2)); left < end; left += LANES)
        transform_columns(job, top, left, workspace);
}

/* The row of y that each lane transforms. Null for a lane that has none. */
typedef float *lane_rows[LANES];

INLINE void load_square(vec *square, const lane_rows rows, size_t left, size_t cols) {
    UNROLL for (size_t i = 0; i < LANES; i++) {
        square[i] = rows[i] ? vec_load_some(rows[i] + left, (ptrdiff_t)(cols - left)) : (vec){0};
    }
    vec_transpose(square);
}

static void store_real_parts(const lane_rows rows, const struct complex_vec *values, size_t cols,
                             bool is_mirrored) {
    for (size_t left = 0; left < cols; left += LANES) {
        vec square[LANES];
        UNROLL for (size_t j = 0; j < LANES; j++) {
            size_t q = min_size(left + j, cols - 1);
            square[j] = values[is_mirrored ? mirror(q, cols) : q].re;
        }
        vec_transpose(square);
        UNROLL for (size_t i = 0; i < LANES; i++) {
            if (rows[i])
                vec_store_some(rows[i] + left, square[i], (ptrdiff_t)(cols - left));
        }
    }
}

/* For the frequencies [first, end), one in each lane, of the example that starts at row `top`. */
static void transform_rows(const struct job *job, size_t top, size_t first, size_t end,
                           struct complex_vec *values) {
    size_t length = length_of(job), cols = job->cols;
    lane_rows real = {0}, imaginary = {0};
    for (size_t p = first; p < end; p++) {
        real[p - first] = row_of(job->operands[Y], top + p);
        if (mirror(p, length) != p)
            imaginary[p - first] = row_of(job->operands[Y], top + length - p);
    }
    for (size_t left = 0; left < cols; left += LANES) {
        vec re[LANES], im[LANES];
        load_square(re, real, left, cols);
        load_square(im, imaginary, left, cols);
        for (size_t j = 0; j < min_size(LANES, cols - left); j++)
            values[left + j] = (struct complex_vec){re[j], im[j]};
    }
    values = fft(values, cols, job->call->options.across, job->operands[ACROSS].data);
    store_real_parts(real, values, cols, false);
    store_real_parts(imaginary, values, cols, true);
    finish_block(job, (struct ginc_block){.top = top + first, .bottom = top + end, .right = cols});
    /* And their mirrors, but for the rows that are their own. */
    size_t lowest = max_size(length + 1 - end, length / 2 + 1),
           past = length + 1 - max_size(first, 1);
    if (lowest < past)
        finish_block(job,
                     (struct ginc_block){.top = top + lowest, .bottom = top + past, .right = cols});
}

static void cut_across(struct job *job) {
    job->row_parts = job->rows / length_of(job);
    job->col_parts = divide_up(length_of(job) / 2 + 1, STRIP);
}

static void run_across(const struct job *job, size_t task, void *workspace) {
    size_t top = task / job->col_parts * length_of(job), first = task % job->col_parts * STRIP;
    for (size_t end = min_size(first + STRIP, length_of(job) / 2 + 1); first < end; first += LANES)
        transform_rows(job, top, first, min_size(first + LANES, end), workspace);
}

static bool fourier_phase(const struct job *job, size_t index, struct job *part,
                          struct ginc_call *call) {
    static const struct ginc_kernel passes[] = {
        {.name = "fourier_down", .cut = cut_down, .run = run_down},
        {.name = "fourier_across", .cut = cut_across, .run = run_across}};
    if (index >= 2)
        return false;
    *call = *job->call;
    call->kernel = &passes[index];
    return use_part(job, part, call, *job);
}

/* The FFT's two buffers. */
static size_t fourier_workspace(const struct job *job, size_t max_length) {
    return 2 * max_size(job->cols, max_length) * sizeof(struct complex_vec);
}

const struct ginc_kernel ginc_fourier = {
    .name = "fourier",
    .result_count = 1,
    .workspace_bytes = fourier_workspace,
    .phase = fourier_phase,
};
