/* gpu.h: what a generated loop is on a GPU. Each thread works out a few neighbouring elements of
 * one row, which it loads and stores in one piece. */
#pragma once

#include <ginc/program.h>

struct ginc_gpu_launch {
    void *args[GINC_MAX_LOOP_ARGS];
    size_t rows;
};

struct ginc_gpu_loop {
    void (*kernel)(struct ginc_gpu_launch launch);
    size_t width; /* the columns of each thread; it divides a row */
};

#ifdef __cplusplus
#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <typename T, int WIDTH> struct alignas(sizeof(T) * WIDTH) ginc_piece { T at[WIDTH]; };

template <int WIDTH, typename T> __device__ inline ginc_piece<T, WIDTH> ginc_load(const T *from) {
    return *reinterpret_cast<const ginc_piece<T, WIDTH> *>(from);
}

template <int WIDTH, typename T>
__device__ inline void ginc_store(T *to, ginc_piece<T, WIDTH> piece) {
    *reinterpret_cast<ginc_piece<T, WIDTH> *>(to) = piece;
}

__device__ inline size_t ginc_thread() {
    return static_cast<size_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}
#endif
