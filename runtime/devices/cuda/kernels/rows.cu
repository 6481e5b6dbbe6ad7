/* Kernels that move or map rows. */
#include "devices/cuda/grid.h"
#include "devices/cuda/kernels/common.cuh"

namespace {

/* Sets to[i, :] to from[i, :], or to from's only row, or to zeros. A warp has a row. */
__global__ void fill(gpu_view to, gpu_view from) {
    size_t row = warp_item();
    for (size_t c = lane_index(); row < to.rows && c < to.cols; c += WARP)
        write_any(to, row, c, from.data ? read_any(from, from.rows == 1 ? 0 : row, c) : 0);
}

/* sum[i] += term[i], with a thread for each. */
__global__ void add(float *sum, const float *term, size_t count) {
    if (ginc_thread() < count)
        sum[ginc_thread()] += term[ginc_thread()];
}

/* Sets y[i, :] = table[first_row + indexes[i], :]. It copies bits, so it moves integers too. */
__global__ void gather(gpu_view y, gpu_view table, gpu_view indexes, size_t first_row) {
    size_t row = warp_item();
    if (row >= y.rows)
        return;
    size_t index = index_at(indexes, row);
    uint32_t filler = y.dtype == GINC_I32 ? UINT32_MAX : 0;
    for (size_t c = lane_index(); c < y.cols; c += WARP)
        row_at<uint32_t>(y, row)[c] =
            index == NO_ROW ? filler : row_at<uint32_t>(table, index + first_row)[c];
}

/* The rows of x that go to one row of the table all lie in [~not_begin, end). The start is stored
 * inverted, so that both members can begin as zero and be raised by atomicMax. */
struct row_range {
    unsigned not_begin, end;
};

/* Widens each table row's range to hold its indexes. A maximum does not depend on the order. */
__global__ void find_ranges(row_range *ranges, gpu_view indexes, size_t first_row) {
    size_t row = ginc_thread();
    if (row >= indexes.rows || index_at(indexes, row) == NO_ROW)
        return;
    row_range *own = &ranges[index_at(indexes, row) + first_row];
    atomicMax(&own->not_begin, ~static_cast<unsigned>(row));
    atomicMax(&own->end, static_cast<unsigned>(row) + 1);
}

/* Sets table[r, :] to the sum of the x[i, :] for which first_row + indexes[i] is r. A block has
 * BLOCK columns of one row r. Its warps search r's range by turns, 32 indexes at a time, and their
 * sums are then added in a fixed order. */
__global__ void scatter(gpu_view table, gpu_view x, gpu_view indexes, size_t first_row,
                        const row_range *ranges) {
    constexpr unsigned SPAN = BLOCK / WARP; /* the columns of one lane */
    row_range own = ranges[blockIdx.x];
    size_t left = static_cast<size_t>(blockIdx.y) * BLOCK, begin = ~own.not_begin;
    size_t width = lesser<size_t>(BLOCK, table.cols - left);
    float *target = row_at(table, blockIdx.x) + left;
    if (own.end == 0 || begin + 1 == own.end) { /* most rows have no term, or one */
        if (threadIdx.x < width)
            target[threadIdx.x] = own.end ? row_at(x, begin)[left + threadIdx.x] : 0;
        return;
    }
    float sums[SPAN] = {};
    for (size_t start = begin + threadIdx.x / WARP * WARP; start < own.end; start += BLOCK) {
        size_t row = start + lane_index();
        bool is_mine = row < own.end && index_at(indexes, row) + first_row == blockIdx.x;
        for (unsigned found = __ballot_sync(WHOLE_WARP, is_mine); found; found &= found - 1) {
            const float *term = row_at(x, start + __ffs(static_cast<int>(found)) - 1) + left;
            for (unsigned i = 0; i < SPAN; i++)
                sums[i] += i * WARP + lane_index() < width ? term[i * WARP + lane_index()] : 0;
        }
    }
    float *by_warp = reinterpret_cast<float *>(ginc_shared_memory);
    for (unsigned i = 0; i < SPAN; i++)
        by_warp[threadIdx.x / WARP * BLOCK + i * WARP + lane_index()] = sums[i];
    __syncthreads();
    float total = 0;
    for (unsigned warp = 0; warp < WARPS; warp++)
        total += by_warp[warp * BLOCK + threadIdx.x];
    if (threadIdx.x < width)
        target[threadIdx.x] = total;
}

/* Sets y[i, j] = x[i, j - shift], or 0 where x has no such column. A warp has a row. */
__global__ void shift_columns(gpu_view y, gpu_view x, ptrdiff_t shift) {
    size_t row = warp_item();
    for (size_t c = lane_index(); row < y.rows && c < y.cols; c += WARP) {
        size_t from = c - static_cast<size_t>(shift); /* wraps round where x has no column */
        row_at(y, row)[c] = from < x.cols ? row_at(x, row)[from] : 0;
    }
}

/* Rotary positions. In each head, columns j and j + half are a point that turns by angle j of the
 * row's position. A `sign` of -1 turns it back, which is the gradient. A warp has a row, and sets
 *
 *     y[j] = x[j] cos - x[j + half] sin        y[j + half] = x[j + half] cos + x[j] sin */
__global__ void rotate(gpu_view y, gpu_view x, gpu_view positions, gpu_view table, float sign) {
    size_t row = warp_item(), pairs = table.cols / 2;
    for (size_t i = lane_index(); row < y.rows && i < y.cols / 2; i += WARP) {
        size_t position = index_at(positions, row);
        const float *angles = row_at(table, position == NO_ROW ? 0 : position) + i % pairs;
        size_t c = i / pairs * table.cols + i % pairs;
        float cosine = angles[0], sine = sign * angles[pairs];
        float first = row_at(x, row)[c], second = row_at(x, row)[c + pairs];
        row_at(y, row)[c] = first * cosine - second * sine;
        row_at(y, row)[c + pairs] = second * cosine + first * sine;
    }
}

} // namespace

size_t count_loop_blocks(const ginc_gpu_loop *loop, const ginc_gpu_launch *at) {
    return parts_of(at->rows * at->cols / loop->width, BLOCK);
}

void launch_loop(gpu_queue *queue, const ginc_gpu_loop *loop, ginc_gpu_launch at) {
    const ginc_gpu_tiling tiling = loop->tiling;
    unsigned threads = tiling.lanes * tiling.rows;
    if (threads == 0)
        launch(queue, loop->kernel, {count_loop_blocks(loop, &at)}, at);
    else
        launch(queue, loop->kernel,
               {.blocks = count_row_blocks(tiling, at.rows),
                .layers = parts_of(tiling.cols, tiling.lanes * loop->width),
                .threads = threads,
                .shared_bytes =
                    (tiling.has_column_sums ? threads * loop->width : WARP) * sizeof(float)},
               at);
}

void launch_batch(gpu_queue *queue, void (*kernel)(ginc_gpu_batch), ginc_gpu_batch batch,
                  size_t blocks) {
    launch(queue, kernel, {.blocks = blocks, .shared_bytes = BLOCK * sizeof(float)}, batch);
}

void launch_fill(gpu_queue *queue, gpu_view to, gpu_view from) {
    launch(queue, fill, warp_for_each(to.rows), to, from);
}

void launch_add(gpu_queue *queue, float *sum, const float *term, size_t count) {
    launch(queue, add, thread_for_each(count), sum, term, count);
}

void launch_gather(const gpu_job *job) {
    const gpu_view *at = job->operands;
    launch(job->queue, gather, warp_for_each(at[0].rows), at[0], at[1], at[2],
           job->options.first_row);
}

void launch_scatter(const gpu_job *job) {
    const gpu_view *at = job->operands;
    size_t bytes = at[0].rows * sizeof(row_range), first_row = job->options.first_row;
    auto *ranges = static_cast<row_range *>(gpu_workspace(job->queue, bytes));
    if (bytes == 0 || !CUDA(job->queue, cudaMemsetAsync, ranges, 0, bytes, job->queue->stream))
        return;
    launch(job->queue, find_ranges, thread_for_each(at[2].rows), ranges, at[2], first_row);
    launch(job->queue, scatter,
           {.blocks = at[0].rows,
            .layers = parts_of(at[0].cols, BLOCK),
            .shared_bytes = WARPS * BLOCK * sizeof(float)},
           at[0], at[1], at[2], first_row, ranges);
}

void launch_shift_columns(const gpu_job *job) {
    const gpu_view *at = job->operands;
    launch(job->queue, shift_columns, warp_for_each(at[0].rows), at[0], at[1], job->options.shift);
}

void launch_rotate(const gpu_job *job) {
    const gpu_view *at = job->operands;
    launch(job->queue, rotate, warp_for_each(at[0].rows), at[0], at[1], at[2], at[3],
           job->options.transpose_a ? -1.0f : 1.0f);
}
