/* The part of CUDA's runtime that ginc calls, but for streams. */
#include "emulator.h"

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <sys/mman.h>
#include <unistd.h>

namespace emulator {
namespace {

constexpr int PINNED = -1;
constexpr size_t PAGE = 4096, ALIGNMENT = 256;

struct allocation {
    int owner;
    size_t bytes;
    char *pages; /* it ends where they do, and the page after them is never readable */
    size_t page_bytes;
};

std::recursive_mutex mutex;
std::map<const char *, allocation> allocations;
std::map<std::pair<int, const void *>, size_t> shared_limits; /* by GPU and kernel */
thread_local int current;

size_t total_bytes() {
    return static_cast<size_t>(setting("EMULATED_BYTES", 1L << 33));
}

void *allocate(int owner, size_t bytes) {
    size_t page_bytes = (bytes + PAGE - 1) / PAGE * PAGE;
    void *pages = mmap(nullptr, page_bytes + PAGE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED, "mmap failed");
    madvise(pages, page_bytes, MADV_HUGEPAGE); /* which makes protecting them quick */
    char *first = static_cast<char *>(std::memset(pages, 0xFF, page_bytes));
    mprotect(first + page_bytes, PAGE, PROT_NONE);
    mprotect(first, page_bytes, owner == PINNED ? PROT_READ | PROT_WRITE : PROT_NONE);
    char *start = first + (page_bytes - bytes) / ALIGNMENT * ALIGNMENT;
    allocations[start] = {owner, bytes, first, page_bytes};
    return start;
}

cudaError_t release(int owner, void *start) {
    auto found = allocations.find(static_cast<char *>(start));
    if (start == nullptr)
        return cudaSuccess;
    require(found != allocations.end() && found->second.owner == owner,
            "memory must be freed once, by the function that suits it");
    munmap(found->second.pages, found->second.page_bytes + PAGE);
    allocations.erase(found);
    return cudaSuccess;
}

} // namespace

void require(bool condition, const char *rule) {
    if (condition)
        return;
    std::fprintf(stderr, "emulator: %s\n", rule);
    std::abort();
}

long setting(const char *name, long fallback) {
    const char *value = std::getenv(name);
    return value != nullptr ? std::strtol(value, nullptr, 10) : fallback;
}

call::call(const char *name) : lock(mutex) {
    static const char *const wanted = std::getenv("EMULATED_FAILURE");
    static std::map<std::string, int> counts;
    fails = wanted != nullptr && wanted == name + (":" + std::to_string(++counts[name]));
}

int current_gpu() {
    return current;
}

void set_access(int gpu, bool is_open) {
    for (const auto &[start, place] : allocations)
        if (place.owner == gpu)
            require(mprotect(place.pages, place.page_bytes,
                             is_open ? PROT_READ | PROT_WRITE : PROT_NONE) == 0,
                    "mprotect failed");
}

bool is_on_gpu(int gpu, const void *start, size_t bytes) {
    const char *first = static_cast<const char *>(start);
    auto found = allocations.upper_bound(first);
    if (found-- == allocations.begin())
        return false;
    return found->second.owner == gpu && first + bytes <= found->first + found->second.bytes;
}

cudaError_t queue_kernel(const cudaLaunchConfig_t &config, const void *kernel,
                         const std::function<void()> &thread) {
    call own("cudaLaunchKernelEx");
    dim3 grid = config.gridDim, block = config.blockDim;
    size_t shared_bytes = config.dynamicSmemBytes;
    require(gpu_of(config.stream) == current, "a kernel must go to a stream of the current GPU");
    require(grid.x - 1 < INT32_MAX && grid.y - 1 < 65535 && block.x - 1 < 1024,
            "a grid or a block is empty, or too large");
    require(shared_bytes <= std::max<size_t>(48 << 10, shared_limits[{current, kernel}]),
            "more than 48 KiB of shared memory must be asked for first");
    if (!own.fails)
        enqueue_launch(config.stream, [=] { run_grid(grid, block, shared_bytes, thread); });
    return own.fails ? cudaErrorLaunchFailure : cudaSuccess;
}

} // namespace emulator

using namespace emulator;

#define BEGIN                                                                                      \
    call own(__func__);                                                                            \
    if (own.fails)                                                                                 \
    return cudaErrorUnknown

const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorNoDevice ? "no CUDA-capable device is detected" : "emulated failure";
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
    BEGIN;
    *driverVersion = setting("EMULATED_GPUS", 2) < 0 ? 0 : CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    BEGIN;
    *count = static_cast<int>(setting("EMULATED_GPUS", 2));
    return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaSetDevice(int device) {
    BEGIN;
    require(device >= 0 && device < setting("EMULATED_GPUS", 2), "there is no such GPU");
    current = device;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *prop, int /*device*/) {
    call own("cudaGetDeviceProperties"); /* CUDA 12 renames the function */
    *prop = {};
    std::snprintf(prop->name, sizeof prop->name, "emulated GPU");
    prop->major = 8;
    prop->sharedMemPerBlockOptin = MOST_SHARED_BYTES;
    return own.fails ? cudaErrorUnknown : cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void *func, cudaFuncAttribute attr, int value) {
    BEGIN;
    require(attr == cudaFuncAttributeMaxDynamicSharedMemorySize &&
                static_cast<size_t>(value) <= MOST_SHARED_BYTES,
            "a kernel cannot have so much shared memory");
    shared_limits[{current, func}] = static_cast<size_t>(value);
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    BEGIN;
    *free = *total = total_bytes();
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    BEGIN;
    require(!is_capturing(), "a thread must not allocate while it captures a graph");
    if (size > total_bytes())
        return cudaErrorMemoryAllocation;
    *devPtr = allocate(current, size);
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void **ptr, size_t size) {
    BEGIN;
    *ptr = allocate(PINNED, size);
    return cudaSuccess;
}

cudaError_t cudaFree(void *devPtr) {
    BEGIN;
    return release(current, devPtr);
}

cudaError_t cudaFreeHost(void *ptr) {
    BEGIN;
    return release(PINNED, ptr);
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    BEGIN;
    require(is_on_gpu(gpu_of(stream), devPtr, count), "cudaMemsetAsync needs the GPU's memory");
    enqueue_launch(stream, [=] { std::memset(devPtr, value, count); });
    return cudaSuccess;
}

/* The host's memory is touched as late as it may be. */
static cudaError_t copy_rows(void *dst, size_t dpitch, const void *src, size_t spitch, size_t width,
                             size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
    bool goes_up = kind == cudaMemcpyHostToDevice;
    size_t span = (height - 1) * (goes_up ? dpitch : spitch) + width;
    require((goes_up || kind == cudaMemcpyDeviceToHost) &&
                is_on_gpu(gpu_of(stream), goes_up ? dst : src, span) &&
                !is_on_gpu(gpu_of(stream), goes_up ? src : dst, 1),
            "a copy's direction must match its pointers");
    require(width <= dpitch && width <= spitch, "a copy's rows must not overlap");
    trace(stream, goes_up ? "upload" : "download", width * height);
    enqueue(stream, [=] {
        for (size_t row = 0; row < height; row++)
            std::memcpy(static_cast<char *>(dst) + row * dpitch,
                        static_cast<const char *>(src) + row * spitch, width);
    });
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    BEGIN;
    return copy_rows(dst, count, src, count, count, 1, kind, stream);
}

cudaError_t cudaMemcpy2DAsync(void *dst, size_t dpitch, const void *src, size_t spitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
    BEGIN;
    return copy_rows(dst, dpitch, src, spitch, width, height, kind, stream);
}
