/* Layer norm. A row's moments are its mean and 1 / sqrt(variance + epsilon). RMS norm takes the
 * mean to be zero. */
#include "kernels/kernel.h"
#include "kernels/vector.h"

static void normalize_row(const struct job *job, size_t row) {
    float *y = row_of(job->operands[0], row), *moments = row_of(job->operands[1], row);
    const float *x = row_of(job->operands[2], row);
    const float *scale = job->operands[3].data, *shift = job->operands[4].data;
    ptrdiff_t cols = (ptrdiff_t)job->cols;

    struct row_sum sum = {0}, squares = {0};
    FOR_EACH_VECTOR (j, p, cols)
        sum.part[p] += vec_load_some(x + j, cols - j);
    float mean = job->call->options.skips_mean ? 0 : row_sum_total(&sum) / (float)cols;
    FOR_EACH_VECTOR (j, p, cols) {
        vec centred = vec_load_some(x + j, cols - j) - mean;
        if (cols - j < LANES)
            centred = vec_select(vec_first(cols - j), centred, (vec){0});
        squares.part[p] = vec_fma(centred, centred, squares.part[p]);
    }
    float spread = 1 / sqrtf(row_sum_total(&squares) / (float)cols + job->call->options.epsilon);

    for (ptrdiff_t j = 0; j < cols; j += LANES) {
        ptrdiff_t n = cols - j;
        vec normal = (vec_load_some(x + j, n) - mean) * spread;
        vec offset = shift ? vec_load_some(shift + j, n) : (vec){0};
        vec_store_some(y + j, vec_fma(normal, vec_load_some(scale + j, n), offset), n);
    }
    moments[0] = mean;
    moments[1] = spread;
}

static void run_layer_norm(const struct job *job, size_t task, void *workspace) {
    (void)workspace;
    run_by_rows(job, task, normalize_row);
}

const struct ginc_kernel ginc_layer_norm = {
    .name = "layer_norm", .result_count = 2, .cut = cut_by_rows, .run = run_layer_norm};

/* With g = dy * scale and n the normalised x: dx = (g - mean(g) - n * mean(g * n)) * spread. */
static void grad_row(const struct job *job, size_t row) {
    float *dx = row_of(job->operands[0], row);
    const float *dy = row_of(job->operands[1], row), *x = row_of(job->operands[2], row);
    const float *moments = row_of(job->operands[3], row), *scale = job->operands[4].data;
    float mean = moments[0], spread = moments[1];
    ptrdiff_t cols = (ptrdiff_t)job->cols;

    struct row_sum sum = {0}, products = {0};
    FOR_EACH_VECTOR (j, p, cols) {
        ptrdiff_t n = cols - j;
        vec g = vec_load_some(dy + j, n) * vec_load_some(scale + j, n);
        sum.part[p] += g;
        products.part[p] = vec_fma(g, (vec_load_some(x + j, n) - mean) * spread, products.part[p]);
    }
    float mean_g = job->call->options.skips_mean ? 0 : row_sum_total(&sum) / (float)cols;
    vec slope = vec_splat(-row_sum_total(&products) / (float)cols);

    for (ptrdiff_t j = 0; j < cols; j += LANES) {
        ptrdiff_t n = cols - j;
        vec g = vec_load_some(dy + j, n) * vec_load_some(scale + j, n);
        vec normal = (vec_load_some(x + j, n) - mean) * spread;
        vec_store_some(dx + j, vec_fma(normal, slope, g - mean_g) * spread, n);
    }
}

static void run_layer_norm_grad(const struct job *job, size_t task, void *workspace) {
    (void)workspace;
    run_by_rows(job, task, grad_row);
}

const struct ginc_kernel ginc_layer_norm_grad = {
    .name = "layer_norm_grad", .result_count = 1, .cut = cut_by_rows, .run = run_layer_norm_grad};
