/* Softmax losses, and a row's largest value. Every kernel sets its results. Each softmax takes its
 * largest logit out first, so no exponential overflows. */
#include "devices/cuda/kernels/common.cuh"

namespace {

/* The largest of `count` values that lie `step` apart, for a whole warp. */
__device__ float largest_of(const float *x, size_t count, size_t step) {
    float top = -INFINITY;
    for (size_t i = lane_index(); i < count; i += WARP)
        top = keeping_largest()(top, x[i * step]);
    return across_lanes(top, keeping_largest());
}

/* The sum of e^(x - top) over the same values. */
__device__ float sum_of_exponentials(const float *x, size_t count, size_t step, float top) {
    float sum = 0;
    for (size_t i = lane_index(); i < count; i += WARP)
        sum += expf(x[i * step] - top);
    return across_lanes(sum, adding());
}

/* largest[i] = the largest of x[i, :], or NaN if the row has one. A warp has a row. */
__global__ void row_max(gpu_view largest, gpu_view x) {
    size_t row = warp_item();
    if (row >= x.rows)
        return;
    float top = largest_of(row_at(x, row), x.cols, 1);
    if (lane_index() == 0)
        *row_at(largest, row) = top;
}

/* For logits [n, classes], with a warp for each row:
 *
 *     log_sums = ln of the sum of e^logits         losses = log_sums - logits[label] */
__global__ void cross_entropy(gpu_view losses, gpu_view log_sums, gpu_view logits,
                              gpu_view labels) {
    size_t row = warp_item();
    if (row >= logits.rows)
        return;
    const float *x = row_at(logits, row);
    float top = largest_of(x, logits.cols, 1);
    float log_sum = logf(sum_of_exponentials(x, logits.cols, 1, top));
    if (lane_index() == 0) {
        size_t label = index_at(labels, row);
        *row_at(losses, row) = label == NO_ROW ? 0 : (top - x[label]) + log_sum;
        *row_at(log_sums, row) = top + log_sum;
    }
}

/* logits [tokens, 2] scores each token as the span's start, and as its end. A warp has an example.
 * With each softmax taken over its tokens, and targets counted from its first token:
 *
 *     loss = the mean over the two sides of -ln softmax(logits)[target]
 *     dlogits = (softmax(logits) - one_hot(target)) / 2, and 0 for padding */
__global__ void span_loss(gpu_view losses, gpu_view dlogits, gpu_view logits, gpu_view firsts,
                          gpu_view lasts, gpu_view targets) {
    size_t example = warp_item();
    if (example >= losses.rows)
        return;
    size_t first = index_at(firsts, example), count = index_at(lasts, example) + 1 - first;
    size_t end = example + 1 < losses.rows ? index_at(firsts, example + 1) : dlogits.rows;
    size_t step = logits.stride;
    float loss = 0;
    for (size_t side = 0; side < 2; side++) {
        const float *x = row_at(logits, first) + side;
        auto target = static_cast<size_t>(row_at(targets, example)[side]);
        float top = largest_of(x, count, step), total = sum_of_exponentials(x, count, step, top);
        for (size_t t = lane_index(); t < end - first; t += WARP)
            row_at(dlogits, first + t)[side] =
                t < count ? 0.5f * (expf(x[step * t] - top) / total - (t == target ? 1.0f : 0.0f))
                          : 0;
        loss += 0.5f * ((top - x[step * target]) + logf(total));
    }
    if (lane_index() == 0)
        *row_at(losses, example) = loss;
}

} // namespace

void launch_row_max(const gpu_job *job) {
    const gpu_view *at = job->operands;
    launch(job->queue, row_max, warp_for_each(at[0].rows), at[0], at[1]);
}

void launch_cross_entropy(const gpu_job *job) {
    const gpu_view *at = job->operands;
    launch(job->queue, cross_entropy, warp_for_each(at[0].rows), at[0], at[1], at[2], at[3]);
}

void launch_span_loss(const gpu_job *job) {
    const gpu_view *at = job->operands;
    launch(job->queue, span_loss, warp_for_each(at[0].rows), at[0], at[1], at[2], at[3], at[4],
           at[5]);
}
