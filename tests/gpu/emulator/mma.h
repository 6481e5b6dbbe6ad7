/* mma.h: the tensor cores' products. How a fragment is spread over a warp is unspecified, so here
 * the first lane holds all of it. */
#pragma once

#include "device.h"

#include <type_traits>

// NOLINTBEGIN(clang-analyzer-core.*): it cannot see that one lane is the first throughout
namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

template <typename Use, int M, int N, int K, typename T, typename Order = void> struct fragment {
    static_assert(M == 16 && N == 16 && K == 16 &&
                  sizeof(T) == (std::is_same_v<Use, accumulator> ? 4 : 2));
    float at[16][16]; /* the other lanes never touch theirs */
};

/* Returns whether this lane does the work. */
inline bool meet(const void *start, size_t stride_bytes) {
    auto address = reinterpret_cast<uintptr_t>(start);
    uint64_t both = address ^ stride_bytes << 48;
    emulator::require(address % 32 == 0, "a fragment's memory must be aligned to 256 bits");
    emulator::require(stride_bytes % 16 == 0, "a fragment's stride must be a multiple of 16 bytes");
    emulator::require(emulator::exchange(~0U, both)[0] == both,
                      "a warp's lanes must name the same fragment");
    return threadIdx.x % 32 == 0;
}

template <typename Use, typename T, typename Order>
void load_matrix_sync(fragment<Use, 16, 16, 16, T, Order> &to, const T *from, unsigned stride,
                      layout_t layout = std::is_same_v<Order, row_major> ? mem_row_major
                                                                         : mem_col_major) {
    for (unsigned i = meet(from, stride * sizeof(T)) ? 0 : 16; i < 16; i++)
        for (unsigned j = 0; j < 16; j++)
            to.at[i][j] = from[layout == mem_row_major ? i * stride + j : j * stride + i];
}

using sums = fragment<accumulator, 16, 16, 16, float>;

inline void store_matrix_sync(float *to, const sums &from, unsigned stride, layout_t layout) {
    for (unsigned i = meet(to, stride * sizeof(float)) ? 0 : 16; i < 16; i++)
        for (unsigned j = 0; j < 16; j++)
            to[layout == mem_row_major ? i * stride + j : j * stride + i] = from.at[i][j];
}

inline void fill_fragment(sums &to, float value) {
    for (unsigned i = threadIdx.x % 32 == 0 ? 0 : 16; i < 16; i++)
        for (float &x : to.at[i])
            x = value;
}

template <typename T, typename AOrder, typename BOrder>
void mma_sync(sums &d, const fragment<matrix_a, 16, 16, 16, T, AOrder> &a,
              const fragment<matrix_b, 16, 16, 16, T, BOrder> &b, const sums &c) {
    if (!meet(nullptr, 0))
        return;
    d = c;
    for (unsigned i = 0; i < 16; i++)
        for (unsigned k = 0; k < 16; k++)
            for (unsigned j = 0; j < 16; j++)
                d.at[i][j] += a.at[i][k] * b.at[k][j];
}

} // namespace nvcuda::wmma
// NOLINTEND(clang-analyzer-core.*)
