/* ptx.cuh: all of ginc's PTX. The tests' emulator has a file of its own in place of this one.
 *
 * The tensor cores work on 8 x 8 matrices of 16-bit values, each in one register of a whole warp.
 * Lane l holds row l / 4, at columns 2 (l % 4) and the next. */
#pragma once

#include "ginc/gpu.h"

#include <type_traits>

/* c [16, 8] += a [16, 16] b [16, 8]. The matrices of `a` go down and then across. Those of `b` go
 * down, each transposed. c[0] and c[1] are in the upper half, and c[2] and c[3] in the lower. */
template <typename T>
__device__ inline void multiply_add(float (&c)[4], const uint32_t (&a)[4], uint32_t b0,
                                    uint32_t b1) {
#define MMA(type)                                                                                  \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                    \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                 \
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                  \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if constexpr (std::is_same_v<T, __half>)
        MMA("f16");
    else
        MMA("bf16");
#undef MMA
}

/* Loads four matrices from shared memory. Lane l gives the address of row l % 8 of matrix l / 8. */
template <bool TRANSPOSES>
__device__ inline void load_matrices(uint32_t (&to)[4], const void *row) {
    const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(row));
#define LDMATRIX(order)                                                                            \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" order ".shared.b16 {%0, %1, %2, %3}, [%4];"       \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                              \
                 : "r"(address)                                                                    \
                 : "memory")
    if constexpr (TRANSPOSES)
        LDMATRIX(".trans");
    else
        LDMATRIX("");
#undef LDMATRIX
}

/* Starts to copy 16 bytes into shared memory, or to set them to zeros. */
__device__ inline void start_copy(void *to, const void *from, bool gives_zeros) {
    const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(to));
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(address), "l"(__cvta_generic_to_global(from)), "r"(gives_zeros ? 0 : 16)
                 : "memory");
}

/* For this thread's own. Other threads see them after a barrier. */
__device__ inline void wait_for_copies() {
    asm volatile("cp.async.wait_all;" ::: "memory");
}

/* 2^x to two units in the last place, and 0 below the least normal number. */
__device__ inline float fast_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
