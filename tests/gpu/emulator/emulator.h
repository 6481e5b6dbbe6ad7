/* emulator.h: GPUs on the host, for tests. Work waits in its stream until the host asks for it, and
 * a GPU's memory can be touched only by that GPU's work. The environment describes the machine:
 *
 *   EMULATED_GPUS      how many there are: 2 by default, and -1 for no driver
 *   EMULATED_BYTES     each one's memory
 *   EMULATED_FAILURE   NAME:N makes that function fail the Nth time
 *   EMULATED_OUTAGE    the network fails in the Nth sum, which then never ends
 *   EMULATED_SHUFFLE   changes the order in which blocks, warps and lanes run
 *   EMULATED_TRACE     a file that gets a line "GPU WHAT COUNT" for each thing that the host queues
 */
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
/* Whether all the bytes lie in one allocation of that GPU. */
bool is_on_gpu(int gpu, const void *start, size_t bytes);
void set_access(int gpu, bool is_open);

/* streams.cc */
int gpu_of(cudaStream_t stream);
/* Whether this thread is. */
bool is_capturing();
void trace(cudaStream_t stream, const char *what, size_t count);
/* Into the graph, if the stream is capturing one. */
void enqueue(cudaStream_t stream, std::function<void()> work);
/* The same, for what counts as a launch: a kernel, a product or a memset. */
void enqueue_launch(cudaStream_t stream, std::function<void()> work);
void drain(cudaStream_t stream);
/* Whether the GPU is in a sum that will never end. */
bool &is_stuck(int gpu);

/* threads.cc */
void run_grid(dim3 grid, dim3 block, size_t shared_bytes, const std::function<void()> &thread);
/* Waits for the whole warp, and calls `act` once, with what each lane has offered. */
void act_as_warp(void (*act)(void *const *lanes), void *own);
/* Whether the bytes lie in the running block's shared memory. */
bool is_shared(const void *start, size_t bytes);

/* ptx.cc: of the running thread. */
bool has_copies_under_way();

} // namespace emulator
