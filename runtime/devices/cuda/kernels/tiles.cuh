/* tiles.cuh: small matrices in shared memory, and their products. Sizes are multiples of 16. Every
 * function is for the whole block, and the caller puts barriers between them. */
#pragma once

#include "devices/cuda/kernels/common.cuh"

#include <mma.h>
#include <type_traits>

constexpr unsigned TILE_UNIT = 16; /* the tensor cores multiply squares of this size */

template <typename T> struct tile {
    T *data;
    unsigned rows, cols, stride;

    __device__ T &at(unsigned row, unsigned col) const {
        return data[row * stride + col];
    }
};

/* Hands out shared memory. With no start, it only counts the bytes. */
struct tile_planner {
    unsigned char *start;
    size_t bytes;

    /* Rows are padded, so that they start in different banks. What the tensor cores read or write
     * is padded by 16 bytes, since its rows must stay aligned to that. */
    template <typename T>
    __host__ __device__ tile<T> take(unsigned rows, unsigned cols, unsigned padding) {
        tile<T> taken = {.data = start ? reinterpret_cast<T *>(start + bytes) : nullptr,
                         .rows = rows,
                         .cols = cols,
                         .stride = cols + padding};
        bytes += static_cast<size_t>(rows) * taken.stride * sizeof(T);
        return taken;
    }

    template <typename T> __host__ __device__ tile<T> operand(unsigned rows, unsigned cols) {
        return take<T>(rows, cols, sizeof(T) == 2 ? 8 : 1);
    }

    __host__ __device__ tile<float> result(unsigned rows, unsigned cols) {
        return take<float>(rows, cols, 4);
    }
};

/* A part of a matrix in the GPU's memory. */
struct window {
    size_t top, left;
    unsigned rows, cols;
};

/* Sets the whole tile: to the window's values, and to zeros past them. */
template <typename T>
__device__ void load_tile(const tile<T> &to, const gpu_view &from, const window &part) {
    if (sizeof(T) == 2 && part.cols % 8 == 0) { /* then every window is aligned to 16 bytes */
        for (unsigned i = threadIdx.x * 8; i < to.rows * to.cols; i += blockDim.x * 8) {
            unsigned r = i / to.cols, c = i % to.cols;
            uint4 eight = {0, 0, 0, 0};
            if (r < part.rows && c < part.cols)
                eight =
                    *reinterpret_cast<const uint4 *>(row_at<T>(from, part.top + r) + part.left + c);
            *reinterpret_cast<uint4 *>(&to.at(r, c)) = eight;
        }
        return;
    }
    for (unsigned r = threadIdx.x / WARP; r < to.rows; r += blockDim.x / WARP)
        for (unsigned c = lane_index(); c < to.cols; c += WARP)
            to.at(r, c) = r < part.rows && c < part.cols
                              ? row_at<T>(from, part.top + r)[part.left + c]
                              : static_cast<T>(0.0f);
}

__device__ inline void store_tile(const gpu_view &to, const window &part, const tile<float> &from) {
    for (unsigned r = threadIdx.x / WARP; r < part.rows; r += blockDim.x / WARP)
        for (unsigned c = lane_index(); c < part.cols; c += WARP)
            write_any(to, part.top + r, part.left + c, from.at(r, c));
}

__device__ inline void clear_tile(const tile<float> &x) {
    for (unsigned i = threadIdx.x; i < x.rows * x.stride; i += blockDim.x)
        x.data[i] = 0;
}

/* c = a b, or c += a b if `adds`. A flipped operand is stored transposed. This form is for float32,
 * which the tensor cores would round. A thread has 4 x 4 results, so 8 loads feed 16 products. */
template <bool FLIPS_A, bool FLIPS_B>
__device__ void multiply_tiles(const tile<float> &c, const tile<float> &a, const tile<float> &b,
                               bool adds) {
    unsigned across = c.cols / 4, depth = FLIPS_A ? a.rows : a.cols;
    for (unsigned part = threadIdx.x; part < c.rows / 4 * across; part += blockDim.x) {
        unsigned top = part / across * 4, left = part % across;
        float sums[4][4] = {};
        for (unsigned k = 0; k < depth; k++)
            for (unsigned i = 0; i < 4; i++)
                for (unsigned j = 0; j < 4; j++)
                    sums[i][j] +=
                        (FLIPS_A ? a.at(k, top + i) : a.at(top + i, k)) *
                        (FLIPS_B ? b.at(left + j * across, k) : b.at(k, left + j * across));
        for (unsigned i = 0; i < 4; i++)
            for (unsigned j = 0; j < 4; j++)
                c.at(top + i, left + j * across) =
                    sums[i][j] + (adds ? c.at(top + i, left + j * across) : 0);
    }
}

/* The same for 16-bit operands, on the tensor cores. A warp has one square of c at a time. */
template <bool FLIPS_A, bool FLIPS_B, typename T>
__device__ void multiply_tiles(const tile<float> &c, const tile<T> &a, const tile<T> &b,
                               bool adds) {
    namespace wmma = nvcuda::wmma;
    constexpr unsigned N = TILE_UNIT;
    using a_order = std::conditional_t<FLIPS_A, wmma::col_major, wmma::row_major>;
    using b_order = std::conditional_t<FLIPS_B, wmma::col_major, wmma::row_major>;
    unsigned across = c.cols / N, depth = FLIPS_A ? a.rows : a.cols;
    for (unsigned part = threadIdx.x / WARP; part < c.rows / N * across;
         part += blockDim.x / WARP) {
        unsigned top = part / across * N, left = part % across * N;
        wmma::fragment<wmma::accumulator, N, N, N, float> sums;
        if (adds)
            wmma::load_matrix_sync(sums, &c.at(top, left), c.stride, wmma::mem_row_major);
        else
            wmma::fill_fragment(sums, 0.0f);
        for (unsigned k = 0; k < depth; k += N) {
            wmma::fragment<wmma::matrix_a, N, N, N, T, a_order> first;
            wmma::fragment<wmma::matrix_b, N, N, N, T, b_order> second;
            wmma::load_matrix_sync(first, FLIPS_A ? &a.at(k, top) : &a.at(top, k), a.stride);
            wmma::load_matrix_sync(second, FLIPS_B ? &b.at(left, k) : &b.at(k, left), b.stride);
            wmma::mma_sync(sums, first, second, sums);
        }
        wmma::store_matrix_sync(&c.at(top, left), sums, c.stride, wmma::mem_row_major);
    }
}
