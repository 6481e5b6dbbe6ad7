/* The PTX instructions that ginc uses, with the layouts that NVIDIA's PTX manual gives. */
#include "emulator.h"

#include <vector>

namespace emulator {
namespace {

constexpr unsigned WARP = 32, COPY_BYTES = 16;

float element(uint32_t pair, unsigned index, bool is_f16) {
    auto bits = static_cast<uint16_t>(pair >> 16 * (index % 2));
    return is_f16 ? __half2float(__half_raw{bits}) : with_same_bits<float>(uint32_t{bits} << 16);
}

/* The manual's names: a lane has a group and a place in it, and its elements are a0 to a7, b0 to b3
 * and c0 to c3. */
void multiply_for_warp(void *const *lanes) {
    float a[16][16], b[16][8];
    for (unsigned lane = 0; lane < WARP; lane++) {
        const auto &own = *static_cast<const mma_operands *>(lanes[lane]);
        unsigned group = lane >> 2, place = lane % 4;
        for (unsigned i = 0; i < 8; i++) {
            unsigned row = i < 2 || (4 <= i && i < 6) ? group : group + 8;
            a[row][place * 2 + (i & 1) + (i < 4 ? 0 : 8)] = element(own.a[i / 2], i, own.is_f16);
        }
        for (unsigned i = 0; i < 4; i++)
            b[place * 2 + (i & 1) + (i < 2 ? 0 : 8)][group] = element(own.b[i / 2], i, own.is_f16);
    }
    for (unsigned lane = 0; lane < WARP; lane++) {
        for (unsigned i = 0; i < 4; i++) {
            unsigned row = (lane >> 2) + (i < 2 ? 0 : 8), col = lane % 4 * 2 + (i & 1);
            for (unsigned k = 0; k < 16; k++)
                static_cast<mma_operands *>(lanes[lane])->c[i] += a[row][k] * b[k][col];
        }
    }
}

void load_for_warp(void *const *lanes) {
    auto at = [&](unsigned matrix, unsigned i, unsigned j) -> uint32_t {
        const void *start = static_cast<const ldmatrix_operands *>(lanes[8 * matrix + i])->row;
        return static_cast<const uint16_t *>(start)[j];
    };
    for (unsigned lane = 0; lane < WARP; lane++) {
        const auto &own = *static_cast<const ldmatrix_operands *>(lanes[lane]);
        unsigned row = lane / 4, col = lane % 4 * 2;
        for (unsigned m = 0; m < 4; m++)
            own.to[m] = own.transposes ? at(m, col, row) | at(m, col + 1, row) << 16
                                       : at(m, row, col) | at(m, row, col + 1) << 16;
    }
}

bool is_aligned(const void *start) {
    return reinterpret_cast<uintptr_t>(start) % COPY_BYTES == 0;
}

struct copy {
    void *to;
    const void *from;
    size_t bytes;
};

std::vector<copy> copies[1024]; /* by thread */

} // namespace

void mma_m16n8k16(mma_operands own) {
    act_as_warp(multiply_for_warp, &own);
}

void ldmatrix_x4(ldmatrix_operands own) {
    require(is_aligned(own.row) && is_shared(own.row, COPY_BYTES),
            "ldmatrix needs rows of shared memory that are aligned to 16 bytes");
    act_as_warp(load_for_warp, &own);
}

/* The bytes are NaN from now until the wait, so both a read that comes too early and one that comes
 * too late for the old contents show. */
void cp_async(void *to, const void *from, size_t bytes) {
    require(is_aligned(to) && is_aligned(from) && is_shared(to, COPY_BYTES),
            "cp.async needs aligned addresses, and copies into shared memory");
    std::memset(to, 0xFF, COPY_BYTES);
    copies[threadIdx.x].push_back({to, from, bytes});
}

void cp_async_wait_all() {
    for (const copy &own : copies[threadIdx.x])
        std::memcpy(std::memset(own.to, 0, COPY_BYTES), own.from, own.bytes);
    copies[threadIdx.x].clear();
}

bool has_copies_under_way() {
    return !copies[threadIdx.x].empty();
}

} // namespace emulator
