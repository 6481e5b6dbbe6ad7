/* Sums down columns, and the gradient's norm. Each is a sum of partial sums over fixed chunks. */
#include "devices/cuda/grid.h"
#include "devices/cuda/kernels/common.cuh"

namespace {

struct column_terms {
    gpu_view terms;
    gpu_view x, moments; /* optional: each term is multiplied by (x - mean) rstd, for dscale */
};

/* The sum of `value` over the same lane of each of the block's warps. */
__device__ float across_warps(float value) {
    float *by_thread = reinterpret_cast<float *>(ginc_shared_memory), sum = 0;
    by_thread[threadIdx.x] = value;
    __syncthreads();
    for (unsigned warp = 0; warp < WARPS; warp++)
        sum += by_thread[warp * WARP + lane_index()];
    return sum;
}

/* Sets sums[chunk, j] to the sum of terms[i, j] over the chunk's rows, or adds that to it. A block
 * has 32 columns of one chunk. */
__global__ void sum_chunks(gpu_view sums, column_terms in, size_t chunk_rows, bool adds) {
    size_t strips = parts_of(sums.cols, WARP), chunk = blockIdx.x / strips;
    size_t c = blockIdx.x % strips * WARP + lane_index(), top = chunk * chunk_rows;
    size_t bottom = c < sums.cols ? lesser(top + chunk_rows, in.terms.rows) : 0;
    float sum = 0;
#pragma unroll 4
    for (size_t row = top + threadIdx.x / WARP; row < bottom; row += WARPS) {
        float term = read_any(in.terms, row, c);
        if (in.x.data)
            term *=
                (row_at(in.x, row)[c] - row_at(in.moments, row)[0]) * row_at(in.moments, row)[1];
        sum += term;
    }
    sum = across_warps(sum);
    if (threadIdx.x < WARP && c < sums.cols)
        row_at(sums, chunk)[c] = adds ? row_at(sums, chunk)[c] + sum : sum;
}

/* sum [1, cols] = the sum of the terms' rows. Several chunks go through the workspace. */
void sum_columns(gpu_queue *queue, gpu_view sum, column_terms in, bool adds) {
    size_t chunks = parts_of(in.terms.rows, SUM_CHUNK_ROWS), strips = parts_of(sum.cols, WARP);
    constexpr size_t shared_bytes = BLOCK * sizeof(float);
    if (chunks > 1) {
        gpu_view partial = {.data = gpu_workspace(queue, chunks * sum.cols * sizeof(float)),
                            .rows = chunks,
                            .cols = sum.cols,
                            .stride = sum.cols,
                            .dtype = GINC_F32};
        launch(queue, sum_chunks, {.blocks = chunks * strips, .shared_bytes = shared_bytes},
               partial, in, size_t{SUM_CHUNK_ROWS}, false);
        in = {.terms = partial};
    }
    launch(queue, sum_chunks, {.blocks = strips, .shared_bytes = shared_bytes}, sum, in,
           in.terms.rows, adds);
}

/* sum [1, cols] = the sum of a loop's partial rows; see ginc_store_sums. A block has 32 columns. */
__global__ void add_partial_sums(ginc_gpu_batch batch) {
    const ginc_gpu_launch &call = ginc_own_launch(batch);
    size_t c = (blockIdx.x - call.first_block) * WARP + lane_index();
    auto count = c < call.cols ? static_cast<unsigned>(*ginc_row<float>(call, 1, 0)) : 0;
    float sum = 0;
#pragma unroll 4
    for (unsigned row = threadIdx.x / WARP; row < count; row += WARPS)
        sum += ginc_row<float>(call, 1, 1 + row)[c];
    sum = across_warps(sum);
    if (threadIdx.x < WARP && c < call.cols)
        ginc_row<float>(call, 0, 0)[c] = sum;
}

size_t count_strips(const ginc_gpu_launch *call) {
    return parts_of(call->cols, WARP);
}

/* sum [1, cols] = the sum of x's rows. A block has 32 columns, or all its threads share a lone one.
 */
__global__ void batched_sum_rows(ginc_gpu_batch batch) {
    const ginc_gpu_launch &call = ginc_own_launch(batch);
    const unsigned across = call.cols == 1 ? 1 : WARP;
    size_t c = (blockIdx.x - call.first_block) * WARP + threadIdx.x % across;
    float sum = 0;
#pragma unroll 4
    for (size_t row = threadIdx.x / across; c < call.cols && row < call.rows; row += BLOCK / across)
        sum += ginc_row<float>(call, 1, row)[c];
    sum = across == 1 ? across_block(sum, adding()) : across_warps(sum);
    if (threadIdx.x < across && c < call.cols)
        ginc_row<float>(call, 0, 0)[c] = sum;
}

/* A thread adds only 64 squares in float32, which loses little. All further sums are in float64. */
constexpr size_t CHUNK_VALUES = 64 * BLOCK;

/* Sets sums[chunk] to the sum of the squares of its values. A block has a chunk. */
__global__ void square_chunks(double *sums, const float *values, size_t count) {
    size_t first = blockIdx.x * CHUNK_VALUES, end = lesser(first + CHUNK_VALUES, count);
    float sum = 0;
#pragma unroll 8
    for (size_t i = first + threadIdx.x; i < end; i += BLOCK)
        sum += values[i] * values[i];
    double total = across_block(static_cast<double>(sum), adding());
    if (threadIdx.x == 0)
        sums[blockIdx.x] = total;
}

/* Sets *norm = sqrt(the sum of `sums`), in one block. */
__global__ void root_of_sum(float *norm, const double *sums, size_t count) {
    double sum = 0;
    for (size_t i = threadIdx.x; i < count; i += BLOCK)
        sum += sums[i];
    sum = across_block(sum, adding());
    if (threadIdx.x == 0)
        *norm = static_cast<float>(sqrt(sum));
}

} // namespace

const gpu_batcher partial_sums_batcher = {count_strips, add_partial_sums};
const gpu_batcher sum_rows_batcher = {count_strips, batched_sum_rows};

void launch_sum_rows(gpu_queue *queue, gpu_view sum, gpu_view x, bool adds) {
    sum_columns(queue, sum, {.terms = x}, adds);
}

void launch_layer_norm_scale_grad(const gpu_job *job) {
    const gpu_view *at = job->operands;
    sum_columns(job->queue, at[0], {.terms = at[1], .x = at[2], .moments = at[3]}, false);
}

void launch_norm(gpu_queue *queue, float *norm, const float *values, size_t count) {
    size_t chunks = parts_of(count, CHUNK_VALUES);
    auto *sums = static_cast<double *>(gpu_workspace(queue, chunks * sizeof(double)));
    launch(queue, square_chunks, {.blocks = chunks, .shared_bytes = BLOCK_TOTAL_BYTES}, sums,
           values, count);
    launch(queue, root_of_sum, {.blocks = 1, .shared_bytes = BLOCK_TOTAL_BYTES}, norm, sums,
           chunks);
}

void launch_sum_in_one_pass(gpu_queue *queue, gpu_view sum, gpu_view x) {
    launch(queue, sum_chunks,
           {.blocks = parts_of(sum.cols, WARP), .shared_bytes = BLOCK * sizeof(float)}, sum,
           column_terms{.terms = x}, x.rows, false);
}
