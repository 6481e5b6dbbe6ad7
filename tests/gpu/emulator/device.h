/* device.h: put before a .cu file, it lets a C++ compiler build that for the host. The types and
 * the library's declarations are those of CUDA's own headers. */
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <functional>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-named-parameter): CUDA's own names
#undef __shared__
#define __shared__
#undef __launch_bounds__
#define __launch_bounds__(...)
#define cudaLaunchKernelEx emulator::launch

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

namespace emulator {

/* Reports a call that breaks a documented rule, and ends the process. */
void require(bool condition, const char *rule);
/* Waits for the whole warp, and returns each lane's value. */
const std::array<uint64_t, 32> &exchange(unsigned mask, uint64_t value);
cudaError_t queue_kernel(const cudaLaunchConfig_t &config, const void *kernel,
                         const std::function<void()> &thread);

/* ptx.cc. The first two are for the whole warp. */
struct mma_operands {
    float *c;
    const uint32_t *a;
    uint32_t b[2];
    bool is_f16;
};

struct ldmatrix_operands {
    uint32_t *to;
    const void *row;
    bool transposes;
};

void mma_m16n8k16(mma_operands own);
void ldmatrix_x4(ldmatrix_operands own);
/* Of 16 bytes, it copies the first `bytes` and clears the rest. */
void cp_async(void *to, const void *from, size_t bytes);
void cp_async_wait_all();

template <typename... Params, typename... Args>
cudaError_t launch(const cudaLaunchConfig_t *config, void (*kernel)(Params...), Args... args) {
    return queue_kernel(*config, reinterpret_cast<const void *>(kernel), [=] { kernel(args...); });
}

template <typename To, typename From> To with_same_bits(From from) {
    To to = {};
    std::memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

} // namespace emulator

void __syncthreads();

template <typename T> T __shfl_xor_sync(unsigned mask, T value, int distance) {
    const auto &values = emulator::exchange(mask, emulator::with_same_bits<uint64_t>(value));
    return emulator::with_same_bits<T>(values.at((threadIdx.x % 32) ^ distance));
}

template <typename T> T __shfl_sync(unsigned mask, T value, int lane) {
    const auto &values = emulator::exchange(mask, emulator::with_same_bits<uint64_t>(value));
    return emulator::with_same_bits<T>(values.at(lane));
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
    unsigned votes = 0, lane = 0;
    for (uint64_t value : emulator::exchange(mask, static_cast<uint64_t>(vote)))
        votes |= static_cast<unsigned>(value) << lane++;
    return votes;
}

inline void __syncwarp() {
    emulator::exchange(UINT32_MAX, 0);
}

inline int __popc(unsigned x) {
    return __builtin_popcount(x);
}

inline int __ffs(int x) {
    return __builtin_ffs(x);
}

inline void atomicMax(unsigned *place, unsigned value) {
    *place = value > *place ? value : *place;
}

inline uint32_t __float_as_uint(float x) {
    return emulator::with_same_bits<uint32_t>(x);
}

inline float __uint_as_float(uint32_t bits) {
    return emulator::with_same_bits<float>(bits);
}
// NOLINTEND(bugprone-reserved-identifier, readability-named-parameter)
