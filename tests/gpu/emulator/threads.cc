/* A block's threads, as fibers. One warp runs as far as it can before the next starts, so a missing
 * barrier shows. Shared memory starts as NaN. */
#include "emulator.h"

#include <algorithm>
#include <boost/context/fiber.hpp>

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;
alignas(128) unsigned char ginc_shared_memory[emulator::MOST_SHARED_BYTES + 4096];

namespace emulator {
namespace {

using boost::context::fiber;
constexpr unsigned WARP = 32;

enum state { IN_EXCHANGE, IN_ACTION, AT_BARRIER, DONE };

struct thread {
    fiber other_side; /* the thread while it waits, and the scheduler while it runs */
    state now = DONE;
};

std::array<thread, 1024> &threads = *new std::array<thread, 1024>; /* they never end */
const std::function<void()> *body;
std::array<uint64_t, WARP> offered, exchanged;
std::array<void *, WARP> operands;
std::array<void (*)(void *const *), WARP> actions;
size_t own_shared_bytes;
bool goes_backwards;

void pause(state reason) {
    thread &own = threads[threadIdx.x];
    own.now = reason;
    own.other_side = std::move(own.other_side).resume();
}

fiber run_bodies(fiber &&scheduler) {
    threads[threadIdx.x].other_side = std::move(scheduler);
    for (;;) {
        (*body)();
        require(!has_copies_under_way(), "a thread must wait for its copies before it ends");
        pause(DONE);
    }
}

void resume(unsigned index) {
    thread &own = threads[index];
    threadIdx = {index, 0, 0};
    fiber waiting = own.other_side ? std::move(own.other_side) : fiber(run_bodies);
    own.other_side = std::move(waiting).resume();
}

unsigned in_turn(unsigned index, unsigned count) {
    return goes_backwards ? count - 1 - index : index;
}

/* Returns where it stopped. */
state run_warp(unsigned first) {
    for (;; exchanged = offered) {
        for (unsigned lane = 0; lane < WARP; lane++)
            resume(first + in_turn(lane, WARP));
        state now = threads[first].now;
        for (unsigned lane = 0; lane < WARP; lane++)
            require(threads[first + lane].now == now,
                    "all lanes of a warp must reach each shuffle and barrier");
        if (now == IN_ACTION) {
            require(std::count(actions.begin(), actions.end(), actions[0]) == WARP,
                    "all lanes of a warp must run the same instruction");
            actions[0](operands.data());
        } else if (now != IN_EXCHANGE) {
            return now;
        }
    }
}

void run_block() {
    unsigned warps = blockDim.x / WARP;
    for (unsigned waiting = warps; waiting;) {
        waiting = 0;
        for (unsigned warp = 0; warp < warps; warp++)
            waiting += run_warp(in_turn(warp, warps) * WARP) == AT_BARRIER ? 1 : 0;
        require(waiting % warps == 0, "all threads of a block must reach each barrier");
    }
}

} // namespace

const std::array<uint64_t, WARP> &exchange(unsigned mask, uint64_t value) {
    require(mask == ~0U, "only whole warps are emulated");
    offered[threadIdx.x % WARP] = value;
    pause(IN_EXCHANGE);
    return exchanged;
}

void act_as_warp(void (*act)(void *const *lanes), void *own) {
    actions[threadIdx.x % WARP] = act;
    operands[threadIdx.x % WARP] = own;
    pause(IN_ACTION);
}

bool is_shared(const void *start, size_t bytes) {
    const auto *first = static_cast<const unsigned char *>(start);
    return first >= ginc_shared_memory && first + bytes <= ginc_shared_memory + own_shared_bytes;
}

void run_grid(dim3 grid, dim3 block, size_t shared_bytes, const std::function<void()> &thread) {
    static long launches = setting("EMULATED_SHUFFLE", 0);
    constexpr size_t watched_bytes = 1024;
    require(block.x % WARP == 0 && block.y * block.z * grid.z == 1,
            "only blocks of whole warps in a line are emulated");
    goes_backwards = launches++ % 2 != 0;
    body = &thread;
    blockDim = block;
    gridDim = grid;
    own_shared_bytes = shared_bytes;
    for (unsigned i = 0; i < grid.x * grid.y; i++) {
        blockIdx = {in_turn(i % grid.x, grid.x), in_turn(i / grid.x, grid.y), 0};
        std::memset(ginc_shared_memory, 0xFF, shared_bytes + watched_bytes);
        run_block();
        require(std::count(ginc_shared_memory + shared_bytes,
                           ginc_shared_memory + shared_bytes + watched_bytes,
                           0xFF) == watched_bytes,
                "a block must keep to the shared memory that it asked for");
    }
}

} // namespace emulator

void __syncthreads() { // NOLINT(bugprone-reserved-identifier): CUDA's own name
    emulator::pause(emulator::AT_BARRIER);
}
