/* relative_bias.cuh: attention's bias by distance, and its gradient. That is the sum of ds over the
 * pairs at each distance. Each warp keeps its own sums in shared memory, each block stores its
 * share, and a last launch adds the shares in order. */
#pragma once
#include "devices/cuda/kernels/segments.cuh"

__device__ inline int position_of(const attention_problem &p, size_t query) {
    return *row_at<int>(p.positions, query);
}

__device__ inline unsigned bias_row(const attention_problem &p, int position, unsigned key) {
    const int reach = static_cast<int>(p.bias.rows / 2),
              row = reach + static_cast<int>(key) - position;
    return row < 0 ? 0 : static_cast<unsigned>(lesser(row, 2 * reach));
}

__device__ inline float bias_of(const attention_problem &p, int position, unsigned key) {
    return row_at(p.bias, bias_row(p, position, key))[blockIdx.y];
}

/* Without a bias, making and storing one do nothing. */
struct bias_sums {
    float *by_warp = nullptr;  /* [warps, the rows of bias] */
    float first = 0, last = 0; /* the lane's own terms for the two rows that many keys share */

    bias_sums() = default;

    /* The block's share is zeros until `store`. */
    __device__ bias_sums(const attention_problem &p, float *shared) : by_warp(shared) {
        for (unsigned row = threadIdx.x; row < p.bias.rows; row += blockDim.x)
            share(p, row) = 0;
        for (unsigned row = lane_index(); row < p.bias.rows; row += WARP)
            own(p)[row] = 0;
        __syncwarp();
    }

    /* The whole warp calls it, with one query and a key for each lane. */
    __device__ void add(const attention_problem &p, int position, unsigned key, float ds) {
        const unsigned row = bias_row(p, position, key);
        if (row == 0)
            first += ds;
        else if (row + 1 == p.bias.rows)
            last += ds;
        else
            own(p)[row] += ds;
        __syncwarp();
    }

    /* The whole block calls it. */
    __device__ void store(const attention_problem &p, float factor) {
        if (p.bias.rows == 0)
            return;
        first = across_lanes(first, adding());
        last = across_lanes(last, adding());
        if (lane_index() == 0) {
            own(p)[0] += first;
            own(p)[p.bias.rows - 1] += last;
        }
        __syncthreads();
        for (unsigned row = threadIdx.x; row < p.bias.rows; row += blockDim.x) {
            float sum = 0;
            for (unsigned warp = 0; warp < blockDim.x / WARP; warp++)
                sum += by_warp[warp * p.bias.rows + row];
            share(p, row) = sum * factor;
        }
    }

  private:
    __device__ float *own(const attention_problem &p) const {
        return by_warp + threadIdx.x / WARP * p.bias.rows;
    }

    __device__ static float &share(const attention_problem &p, unsigned row) {
        return p.dbias_shares[(blockIdx.x * p.bias.rows + row) * p.heads + blockIdx.y];
    }
};

/* Returns `bytes` of workspace, and puts the shares after them. A tile has `tile_rows` or more. */
inline void *backward_workspace(const gpu_job *job, attention_problem &p, size_t bytes,
                                unsigned tile_rows) {
    const size_t blocks = (job->examples + 1) * parts_of(job->longest, tile_rows);
    auto *start = static_cast<char *>(
        gpu_workspace(job->queue, bytes + blocks * p.bias.rows * p.heads * sizeof(float)));
    p.dbias_shares = start ? reinterpret_cast<float *>(start + bytes) : nullptr;
    return start;
}

inline void add_up_dbias(const gpu_job *job, const attention_problem &p, size_t blocks) {
    const size_t size = p.bias.rows * p.heads;
    if (size)
        launch_sum_in_one_pass(
            job->queue, gpu_words(job->operands[3].data, size * sizeof(float)),
            {.data = p.dbias_shares, .rows = blocks, .cols = size, .stride = size});
}
