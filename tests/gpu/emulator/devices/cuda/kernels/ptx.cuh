/* The emulator's ptx.cuh. It comes first on the include path, in place of the runtime's. */
#pragma once

#include "device.h"
#include "ginc/gpu.h"

#include <cmath>
#include <type_traits>

template <typename T>
void multiply_add(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    emulator::mma_m16n8k16({.c = c, .a = a, .b = {b0, b1}, .is_f16 = std::is_same_v<T, __half>});
}

template <bool TRANSPOSES> void load_matrices(uint32_t (&to)[4], const void *row) {
    emulator::ldmatrix_x4({.to = to, .row = row, .transposes = TRANSPOSES});
}

inline void start_copy(void *to, const void *from, bool gives_zeros) {
    emulator::cp_async(to, from, gives_zeros ? 0 : 16);
}

inline void wait_for_copies() {
    emulator::cp_async_wait_all();
}

inline float fast_exp2(float x) {
    return x < -126 ? 0 : std::exp2(x);
}
