/* common.cuh: launching, and what the threads of a warp or a block do together. */
#pragma once

#include "devices/cuda/kernels/launchers.h"

#include <cuda_runtime.h>
#include <math.h>

/* BLOCK is the usual number of threads in a block, and WARPS its warps. */
constexpr unsigned WARP = 32, BLOCK = 256, WARPS = BLOCK / WARP, WHOLE_WARP = 0xFFFFFFFF;

__host__ __device__ inline size_t parts_of(size_t total, size_t part) {
    return (total + part - 1) / part;
}

template <typename T> __host__ __device__ inline T lesser(T a, T b) {
    return a < b ? a : b;
}

struct launch_shape {
    size_t blocks;
    size_t layers = 1; /* blockIdx.y */
    unsigned threads = BLOCK;
    size_t shared_bytes = 0;
};

inline launch_shape thread_for_each(size_t count) {
    return {parts_of(count, BLOCK)};
}

inline launch_shape warp_for_each(size_t count) {
    return {parts_of(count, WARPS)};
}

/* Queues a kernel. An empty grid is allowed, and does nothing. */
template <typename... Params, typename... Args>
void launch(gpu_queue *queue, void (*kernel)(Params...), launch_shape shape, Args... args) {
    constexpr size_t shared_without_asking = 48 << 10; /* CUDA's limit, unless a kernel opts in */
    if (shape.blocks == 0 || shape.layers == 0)
        return;
    /* It asks for the most, so that a later launch never lowers the limit of one in a graph. */
    if (shape.shared_bytes > shared_without_asking &&
        !CUDA(queue, cudaFuncSetAttribute, reinterpret_cast<const void *>(kernel),
              cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(queue->shared_bytes)))
        return;
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3(static_cast<unsigned>(shape.blocks), static_cast<unsigned>(shape.layers));
    config.blockDim = dim3(shape.threads);
    config.dynamicSmemBytes = shape.shared_bytes;
    config.stream = queue->stream;
    (void)CUDA(queue, cudaLaunchKernelEx, &config, kernel, args...);
}

template <typename T = float> __device__ inline T *row_at(const gpu_view &view, size_t row) {
    return static_cast<T *>(view.data) + row * view.stride;
}

/* What index_at gives for a row that only fills up a bucket. */
constexpr size_t NO_ROW = SIZE_MAX;

__device__ inline size_t index_at(const gpu_view &indexes, size_t row) {
    return static_cast<size_t>(*row_at<int32_t>(indexes, row));
}

/* For the few tensors that may be of any float type. */
__device__ inline float read_any(const gpu_view &view, size_t row, size_t col) {
    if (view.dtype == GINC_BF16)
        return __bfloat162float(row_at<__nv_bfloat16>(view, row)[col]);
    if (view.dtype == GINC_F16)
        return __half2float(row_at<__half>(view, row)[col]);
    return row_at(view, row)[col];
}

__device__ inline void write_any(const gpu_view &view, size_t row, size_t col, float value) {
    if (view.dtype == GINC_BF16)
        row_at<__nv_bfloat16>(view, row)[col] = __float2bfloat16(value);
    else if (view.dtype == GINC_F16)
        row_at<__half>(view, row)[col] = __float2half(value);
    else
        row_at(view, row)[col] = value;
}

__device__ inline unsigned lane_index() {
    return threadIdx.x % WARP;
}

/* The warp's item, in a launch by warp_for_each. */
__device__ inline size_t warp_item() {
    return ginc_thread() / WARP;
}

struct adding {
    template <typename T> __device__ T operator()(T a, T b) const {
        return a + b;
    }
};

/* The larger of the two, or NaN if either is. */
struct keeping_largest {
    __device__ float operator()(float a, float b) const {
        return b > a || b != b ? b : a;
    }
};

/* Joins `value` over each aligned group of `lanes`, and gives every lane its group's total. The
 * whole warp must call it. */
template <typename T, typename Join>
__device__ inline T across_lanes(T value, Join join, unsigned lanes = WARP) {
    for (unsigned distance = lanes / 2; distance; distance /= 2)
        value = join(value, __shfl_xor_sync(WHOLE_WARP, value, static_cast<int>(distance)));
    return value;
}

constexpr float LOG2_E = 1.44269504f, LN_2 = 0.693147181f;

constexpr size_t BLOCK_TOTAL_BYTES = WARP * sizeof(double);

/* The same over a block. All its threads must call it, with BLOCK_TOTAL_BYTES of shared memory. */
template <typename T, typename Join> __device__ inline T across_block(T value, Join join) {
    T *by_warp = reinterpret_cast<T *>(ginc_shared_memory);
    value = across_lanes(value, join);
    __syncthreads();
    if (lane_index() == 0)
        by_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    value = by_warp[0];
    for (unsigned i = 1; i < blockDim.x / WARP; i++)
        value = join(value, by_warp[i]);
    return value;
}
