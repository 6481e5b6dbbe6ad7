/* tile.h: the register tile behind every matrix product, and the packing that feeds it. Each
 * element of the result is one chain of fused multiply-adds along the depth, in order. */
#pragma once

#include "kernels/lookahead.h"

#include <stdbool.h>

enum {
    /* With AVX2, 6 x 2 sums, 2 vectors of b and 1 of a fit its 16 registers. With AVX-512 and NEON,
     * 6 x 4 sums, 4 and 1 fit their 32. */
    TILE_ROWS = 6,
    TILE_COLS = TILE_VECTORS * LANES,
    /* A tile that is one vector wide needs so many sums to hide a multiply-add's latency. With
     * more, rows that lie whole pages apart would not fit in a set of the first-level cache. */
    SKINNY_ROWS = 8,
};

/* c[rows, cols] = a[rows, depth] b[depth, cols]. Strides count floats. Rows of `b` are read in
 * whole vectors, so memory just past them must be readable. */
struct product {
    size_t rows, cols, depth;
    const float *a;
    size_t a_row_stride, a_depth_stride;
    const float *b;
    size_t b_stride;
    float *c;
    size_t c_stride;
    bool adds; /* otherwise it sets c. Sums start from c, so cutting the depth changes no bit. */
};

/* At most TILE_ROWS by TILE_COLS. */
void multiply_tile(const struct product *product);
/* At most TILE_ROWS rows, by any number of columns. `b` is panels of [depth, TILE_COLS], and `a`
 * has a depth stride of 1, or is one panel of [depth, TILE_ROWS]. Prefetches `ahead` as it goes. */
void multiply_panels(const struct product *product, struct lookahead *ahead);
/* The same for TILE_ROWS rows, where only a last, partial panel is packed yet. It reads the others
 * from `plain` [depth, cols], and packs them as it goes, which hides that behind the arithmetic. */
void multiply_and_pack(const struct product *product, struct lookahead *ahead, struct patch plain);
/* As multiply_panels, where each element of `a` and `b` is a pair of bfloat16s, as in
 * vec_dot_pairs. */
void multiply_pair_panels(const struct product *product, struct lookahead *ahead);
/* Any size, with no packing: for operands that are in cache. */
void multiply_in_place(const struct product *product);

/* Both set `to`, in whole vectors, with zeros past the end of each row. `rows` and `cols` are
 * those of `from`. */
void copy_block(float *to, size_t to_stride, const float *from, size_t from_stride, size_t rows,
                size_t cols);
void transpose_block(float *to, size_t to_stride, const float *from, size_t from_stride,
                     size_t rows, size_t cols);
/* The reverse of copy_block: it reads whole vectors, and writes nothing past the end of a row. */
void store_block(float *to, size_t to_stride, const float *from, size_t from_stride, size_t rows,
                 size_t cols);
