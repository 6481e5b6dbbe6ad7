/* Layer norm, and other sums along the rows of [n, cols]. A warp has a row, and every kernel sets
 * its results. With `skips_mean`, mean(x) and mean(g) are taken as zero, which gives RMS norm. */
#include "devices/cuda/kernels/common.cuh"

#include <float.h>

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
    float rstd = 1 / sqrtf(mean_of_lanes(squares, cols) + fmaxf(options.epsilon, FLT_MIN));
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

/* Sets *sum to the sum of x[0 to cols)^2, for a whole warp. */
__device__ void add_squares(float *sum, const float *x, size_t cols) {
    float own = 0;
    for (size_t c = lane_index(); c < cols; c += WARP)
        own += x[c] * x[c];
    own = across_lanes(own, adding());
    if (lane_index() == 0)
        *sum = own;
}

/* sums[i] = the sum of x[i, :]^2 */
__global__ void row_squares(gpu_view sums, gpu_view x) {
    if (warp_item() < x.rows)
        add_squares(row_at(sums, warp_item()), row_at(x, warp_item()), x.cols);
}

__global__ void batched_row_squares(ginc_gpu_batch batch) {
    const ginc_gpu_launch &call = ginc_own_launch(batch);
    size_t row = ginc_thread(call) / WARP;
    for (int i = 0; i < 2 && row < call.rows; i++)
        add_squares(ginc_row<float>(call, i, row), ginc_row<float>(call, 2 + i, row), call.cols);
}

size_t count_row_squares_blocks(const ginc_gpu_launch *call) {
    return warp_for_each(call->rows).blocks;
}

const float *floats(const gpu_view &view) {
    return static_cast<const float *>(view.data);
}

} // namespace

const gpu_batcher row_squares_batcher = {count_row_squares_blocks, batched_row_squares};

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
