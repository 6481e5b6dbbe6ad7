/* Layer norm, and other sums along the rows of [n, cols]. A warp has a row, and every kernel sets
 * its results. With `skips_mean`, mean(x) and mean(g) are taken as zero, which gives RMS norm. */
#include "devices/cuda/kernels/common.cuh"

namespace {

__device__ float mean_of_lanes(float sum, size_t count) {
    return across_lanes(sum, adding()) / static_cast<float>(count);
}

/* rstd = 1 / sqrt(mean((x - mean(x))^2) + epsilon)     normal = (x - mean(x)) rstd
 * y = normal scale + bias                              moments [n, 2] = mean(x), rstd */
__global__ void layer_norm(gpu_view y, gpu_view moments, gpu_view input, const float *scale,
                           const float *bias, ginc_options options) {
    size_t row = warp_item(), cols = y.cols;
    if (row >= y.rows)
        return;
    const float *x = row_at(input, row);
    float sum = 0, squares = 0;
    for (size_t c = lane_index(); c < cols; c += WARP)
        sum += x[c];
    float mean = options.skips_mean ? 0 : mean_of_lanes(sum, cols);
    for (size_t c = lane_index(); c < cols; c += WARP)
        squares += (x[c] - mean) * (x[c] - mean);
    float rstd = 1 / sqrtf(mean_of_lanes(squares, cols) + options.epsilon);
    for (size_t c = lane_index(); c < cols; c += WARP)
        row_at(y, row)[c] = (x[c] - mean) * rstd * scale[c] + (bias ? bias[c] : 0);
    if (lane_index() < 2)
        row_at(moments, row)[lane_index()] = lane_index() ? rstd : mean;
}

/* With g = dy scale: dx = (g - mean(g) - normal mean(g normal)) rstd */
__global__ void layer_norm_grad(gpu_view dx, gpu_view gradient, gpu_view input, gpu_view moments,
                                const float *scale, bool skips_mean) {
    size_t row = warp_item(), cols = dx.cols;
    if (row >= dx.rows)
        return;
    const float *dy = row_at(gradient, row), *x = row_at(input, row);
    float mean = row_at(moments, row)[0], rstd = row_at(moments, row)[1], sum = 0, products = 0;
    for (size_t c = lane_index(); c < cols; c += WARP) {
        sum += dy[c] * scale[c];
        products += dy[c] * scale[c] * ((x[c] - mean) * rstd);
    }
    float mean_g = skips_mean ? 0 : mean_of_lanes(sum, cols),
          mean_product = mean_of_lanes(products, cols);
    for (size_t c = lane_index(); c < cols; c += WARP)
        row_at(dx, row)[c] =
            (dy[c] * scale[c] - mean_g - (x[c] - mean) * rstd * mean_product) * rstd;
}

/* sums[i] = the sum of x[i, :]^2 */
__global__ void row_squares(gpu_view sums, gpu_view x) {
    size_t row = warp_item();
    if (row >= x.rows)
        return;
    float sum = 0;
    for (size_t c = lane_index(); c < x.cols; c += WARP)
        sum += row_at(x, row)[c] * row_at(x, row)[c];
    sum = across_lanes(sum, adding());
    if (lane_index() == 0)
        *row_at(sums, row) = sum;
}

const float *floats(const gpu_view &view) {
    return static_cast<const float *>(view.data);
}

} // namespace

void launch_layer_norm(const gpu_job *job) {
    const gpu_view *at = job->operands;
    launch(job->queue, layer_norm, warp_for_each(at[0].rows), at[0], at[1], at[2], floats(at[3]),
           floats(at[4]), job->options);
}

void launch_layer_norm_grad(const gpu_job *job) {
    const gpu_view *at = job->operands;
    launch(job->queue, layer_norm_grad, warp_for_each(at[0].rows), at[0], at[1], at[2], at[3],
           floats(at[4]), job->options.skips_mean);
}

void launch_row_squares(const gpu_job *job) {
    const gpu_view *at = job->operands;
    for (size_t i = 0; i < 2; i++)
        launch(job->queue, row_squares, warp_for_each(at[i].rows), at[i], at[2 + i]);
}
