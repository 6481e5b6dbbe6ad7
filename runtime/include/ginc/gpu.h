/* gpu.h: what a generated loop is on a GPU. Each thread works out a few neighbouring elements of a
 * row, which it loads and stores in one piece. */
#pragma once

#include <ginc/program.h>

struct ginc_gpu_launch {
    void *args[GINC_MAX_LOOP_ARGS];
    size_t rows, cols;
    uint32_t strides[GINC_MAX_LOOP_ARGS]; /* from one row to the next, in elements */
    uint32_t first_block;                 /* in a batch */
};

/* Many calls of one kernel, as one launch. The list is in the GPU's memory. */
struct ginc_gpu_batch {
    const struct ginc_gpu_launch *launches;
    uint32_t count;
};

/* The blocks of a loop that has sums. A block takes `rows` rows at a time, with `lanes` threads for
 * each. With sums along rows those span the whole row; otherwise blockIdx.y chooses the columns. */
struct ginc_gpu_tiling {
    uint32_t cols, lanes, rows;
    bool has_column_sums;
};

/* It has one of the two kernels. */
struct ginc_gpu_loop {
    void (*kernel)(struct ginc_gpu_launch launch);
    size_t width; /* the columns of each thread; it divides a row */
    void (*batch_kernel)(struct ginc_gpu_batch batch);
    struct ginc_gpu_tiling tiling; /* zeros if there is a thread for each piece */
    uint32_t shape_arg;            /* the argument that has the loop's rows */
};

#ifdef __cplusplus
#include <cuda_bf16.h>
#include <cuda_fp16.h>

extern __shared__ __align__(128) unsigned char ginc_shared_memory[];

/* No instruction moves more than 16 bytes. */
template <typename T, int WIDTH>
struct alignas(sizeof(T) * WIDTH < 16 ? sizeof(T) * WIDTH : 16) ginc_piece {
    T at[WIDTH];
};

template <int WIDTH, typename T> __device__ inline ginc_piece<T, WIDTH> ginc_load(const T *from) {
    return *reinterpret_cast<const ginc_piece<T, WIDTH> *>(from);
}

template <int WIDTH, typename T>
__device__ inline void ginc_store(T *to, ginc_piece<T, WIDTH> piece) {
    *reinterpret_cast<ginc_piece<T, WIDTH> *>(to) = piece;
}

template <typename T>
__device__ inline T *ginc_row(const ginc_gpu_launch &launch, int arg, size_t row) {
    return static_cast<T *>(launch.args[arg]) + row * launch.strides[arg];
}

__device__ inline size_t ginc_thread() {
    return static_cast<size_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

/* The thread's number within its own call of a batch. */
__device__ inline size_t ginc_thread(const ginc_gpu_launch &launch) {
    return static_cast<size_t>(blockIdx.x - launch.first_block) * blockDim.x + threadIdx.x;
}

/* The last call that starts at this block or before it. */
__device__ inline const ginc_gpu_launch &ginc_own_launch(ginc_gpu_batch batch) {
    uint32_t low = 0, high = batch.count;
    while (high - low > 1) {
        const uint32_t middle = (low + high) / 2;
        if (batch.launches[middle].first_block <= blockIdx.x)
            low = middle;
        else
            high = middle;
    }
    return batch.launches[low];
}

/* The sum of `value` over the LANES threads of a row. The whole block must call it. */
template <int LANES> __device__ inline float ginc_row_sum(float value) {
    constexpr int WARP = 32, WARPS = LANES / WARP;
    for (int distance = WARP / 2; distance; distance /= 2)
        value += __shfl_xor_sync(~0U, value, distance);
    if constexpr (WARPS > 1) {
        auto *by_warp = reinterpret_cast<float *>(ginc_shared_memory);
        __syncthreads();
        if (threadIdx.x % WARP == 0)
            by_warp[threadIdx.x / WARP] = value;
        __syncthreads();
        value = 0;
        for (int i = 0; i < WARPS; i++)
            value += by_warp[threadIdx.x / LANES * WARPS + i];
    }
    return value;
}

/* Adds up the block's column sums, and leaves them as row 1 + blockIdx.x of argument `arg`. Row 0
 * starts with the number of such rows. The whole block must call it. */
template <int LANES, int WIDTH>
__device__ inline void ginc_store_sums(const ginc_gpu_launch &launch, int arg,
                                       const float (&sums)[WIDTH]) {
    auto *by_thread = reinterpret_cast<float *>(ginc_shared_memory);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        by_thread[threadIdx.x * WIDTH + i] = sums[i];
    __syncthreads();
    const unsigned left = blockIdx.y * LANES * WIDTH;
    for (unsigned c = threadIdx.x; c < LANES * WIDTH && left + c < launch.cols; c += blockDim.x) {
        float total = 0;
        for (unsigned row = 0; row < blockDim.x / LANES; row++)
            total += by_thread[row * LANES * WIDTH + c];
        ginc_row<float>(launch, arg, 1 + blockIdx.x)[left + c] = total;
    }
    if (blockIdx.x + blockIdx.y + threadIdx.x == 0)
        *ginc_row<float>(launch, arg, 0) = static_cast<float>(gridDim.x);
}
#endif
