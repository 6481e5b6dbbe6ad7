/* emulator.h: GPUs on the host, for tests. Work waits in its stream until the host asks for it, and
 * a GPU's memory can be touched only by that GPU's work. The environment describes the machine:
 *
 *   EMULATED_GPUS      how many there are: 2 by default, and -1 for no driver
 *   EMULATED_BYTES     each one's memory
 *   EMULATED_FAILURE   NAME:N makes that function fail the Nth time
 *   EMULATED_OUTAGE    the network fails in the Nth sum, which then never ends
 *   EMULATED_SHUFFLE   changes the order in which blocks, warps and lanes run */
#pragma once

#include "device.h"

#include <mutex>

namespace emulator {

constexpr size_t MOST_SHARED_BYTES = 99 << 10; /* the least of any GPU that ginc supports */

/* Every library function begins with one. It holds the lock, and says whether to fail. */
struct call {
    explicit call(const char *name);
    std::lock_guard<std::recursive_mutex> lock;
    bool fails;
};

long setting(const char *name, long fallback);
int current_gpu();
int gpu_of(cudaStream_t stream);
/* Whether all the bytes lie in one allocation of that GPU. */
bool is_on_gpu(int gpu, const void *start, size_t bytes);
void enqueue(cudaStream_t stream, std::function<void()> work);
void drain(cudaStream_t stream);
/* Whether the GPU is in a sum that will never end. */
bool &is_stuck(int gpu);

/* threads.cc */
void run_grid(dim3 grid, dim3 block, size_t shared_bytes, const std::function<void()> &thread);

} // namespace emulator
