/* fragments.cuh: matrices of 16 rows that a warp holds in registers, and their products with a tile
 * in shared memory. T is a 16-bit type. */
#pragma once

#include "devices/cuda/kernels/common.cuh"
#include "devices/cuda/kernels/ptx.cuh"

/* Registers cannot be indexed, so every loop over them is unrolled. */
#define EACH(i, count) _Pragma("unroll") for (unsigned i = 0; i < (count); i++)

constexpr unsigned WARP_ROWS = 16, TILE_ROWS = 64, TILE_THREADS = TILE_ROWS / WARP_ROWS * WARP;

/* A thread has a row in each half, h. In each 8 columns it has two, side by side. */
__device__ inline unsigned own_row(unsigned h) {
    return 8 * h + lane_index() / 4;
}

__device__ inline unsigned own_column(unsigned eighth, unsigned side) {
    return 8 * eighth + 2 * (lane_index() % 4) + side;
}

/* Joins `value` over the four lanes that share a row. */
template <typename Join> __device__ inline float across_row(float value, Join join) {
    return across_lanes(value, join, 4);
}

template <typename T>
using pair_of = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;

template <typename T> __device__ inline uint32_t pack(float low, float high) {
    pair_of<T> pair;
    if constexpr (std::is_same_v<T, __half>)
        pair = __floats2half2_rn(low, high);
    else
        pair = __floats2bfloat162_rn(low, high);
    return *reinterpret_cast<uint32_t *>(&pair);
}

template <typename T> __device__ inline float unpack(uint32_t bits, unsigned side) {
    const auto &pair = *reinterpret_cast<const pair_of<T> *>(&bits);
    return static_cast<float>(side ? pair.y : pair.x);
}

/* Up to 16 rows of one head, in the GPU's memory. */
struct warp_window {
    size_t top;
    unsigned rows;
};

/* [16, COLS], as the left operand of a product. */
template <typename T, unsigned COLS> struct operand {
    uint32_t at[COLS / 16][4];

    /* Rows past the window are zeros. */
    __device__ operand(const gpu_view &from, warp_window window) {
        EACH (h, 2) {
            const T *row = row_at<T>(from, window.top + own_row(h)) + blockIdx.y * COLS;
            EACH (j, COLS / 8)
                pair(h, j) = own_row(h) < window.rows
                                 ? *reinterpret_cast<const uint32_t *>(row + own_column(j, 0))
                                 : 0;
        }
    }

    __device__ uint32_t &pair(unsigned h, unsigned eighth) {
        return at[eighth / 2][eighth % 2 * 2 + h];
    }
};

/* [16, COLS] in float32, as the result of a product. It starts as zeros. */
template <unsigned COLS> struct sums {
    float at[COLS / 8][4] = {};

    __device__ float &operator()(unsigned h, unsigned eighth, unsigned side) {
        return at[eighth][2 * h + side];
    }

    __device__ void scale_row(unsigned h, float factor) {
        EACH (j, COLS / 8)
            EACH (side, 2)
                (*this)(h, j, side) *= factor;
    }

    /* `to` is of type T, or float32. */
    template <typename T>
    __device__ void store(const gpu_view &to, warp_window window, float factor) {
        EACH (h, 2) {
            if (own_row(h) >= window.rows)
                continue;
            const size_t start = (window.top + own_row(h)) * to.stride + blockIdx.y * COLS;
            EACH (j, COLS / 8) {
                const float low = (*this)(h, j, 0) * factor, high = (*this)(h, j, 1) * factor;
                const size_t place = (start + own_column(j, 0)) / 2;
                if (to.dtype == GINC_F32)
                    static_cast<float2 *>(to.data)[place] = {low, high};
                else
                    static_cast<uint32_t *>(to.data)[place] = pack<T>(low, high);
            }
        }
    }
};

/* [64, COLS] in shared memory. Rows are padded, so that eight of them lie in different banks. */
template <typename T, unsigned COLS> struct alignas(16) shared_tile {
    T at[TILE_ROWS][COLS + 8];

    /* The whole block starts to copy one head's columns from row `top` on, with zeros past `rows`.
     */
    __device__ void fetch(const gpu_view &from, size_t top, unsigned rows) {
        constexpr unsigned PIECES = COLS / 8, ROWS_AT_ONCE = TILE_THREADS / PIECES;
        const unsigned col = threadIdx.x % PIECES * 8;
        const T *start = row_at<T>(from, top) + blockIdx.y * COLS + col;
        EACH (turn, TILE_ROWS / ROWS_AT_ONCE) {
            const unsigned row = turn * ROWS_AT_ONCE + threadIdx.x / PIECES;
            start_copy(&at[row][col], row < rows ? start + row * from.stride : start, row >= rows);
        }
    }
};

/* c += a b^T, for the N rows of b from `first` on. */
template <typename T, unsigned N, unsigned COLS>
__device__ inline void multiply_transposed(sums<N> &c, const operand<T, COLS> &a,
                                           const shared_tile<T, COLS> &b, unsigned first) {
    const unsigned row = first + lane_index() % 8 + lane_index() / 16 * 8;
    const unsigned col = lane_index() / 8 % 2 * 8;
    EACH (k, COLS / 16)
        EACH (j, N / 16) {
            uint32_t right[4] = {};
            load_matrices<false>(right, &b.at[row + 16 * j][col + 16 * k]);
            multiply_add<T>(c.at[2 * j], a.at[k], right[0], right[1]);
            multiply_add<T>(c.at[2 * j + 1], a.at[k], right[2], right[3]);
        }
}

/* c += a b, for the same rows of b. A result lies in the lanes as a left operand does, so `a` needs
 * only to be rounded. */
template <typename T, unsigned N, unsigned COLS>
__device__ inline void multiply(sums<COLS> &c, sums<N> &a, const shared_tile<T, COLS> &b,
                                unsigned first) {
    const unsigned row = first + lane_index() % 16, col = lane_index() / 16 * 8;
    EACH (k, N / 16) {
        uint32_t left[4], right[4] = {};
        EACH (i, 4)
            left[i] = pack<T>(a(i % 2, 2 * k + i / 2, 0), a(i % 2, 2 * k + i / 2, 1));
        EACH (j, COLS / 16) {
            load_matrices<true>(right, &b.at[row + 16 * k][col + 16 * j]);
            multiply_add<T>(c.at[2 * j], left, right[0], right[1]);
            multiply_add<T>(c.at[2 * j + 1], left, right[2], right[3]);
        }
    }
}
