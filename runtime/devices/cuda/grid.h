/* grid.h: how a GPU's work is cut up, as far as the compiler must know it to plan memory and to
 * count launches. It needs none of CUDA's headers. */
#pragma once

#include "ginc/gpu.h"

enum {
    /* 32 rows for each warp of a block. A tall matrix then has blocks enough to fill the GPU. */
    SUM_CHUNK_ROWS = 256,
    /* Tensor cores run at full speed only on sizes that are multiples of 16 bytes, which few
     * vocabularies are. So a product takes the largest multiple of this, and then the rest. */
    WORD_UNIT = 64,
};

/* Each block of a loop with column sums leaves a row of them, so it must take enough rows to be
 * worth that. Wide rows bring many threads, and so can spare more blocks. */
static inline size_t count_row_blocks(struct ginc_gpu_tiling tiling, size_t rows) {
    enum { MOST_PARTIAL_ROWS = 256, WIDE = 1024 };
    size_t least = !tiling.has_column_sums ? 1 : tiling.cols <= WIDE ? 8 : 16;
    size_t each = tiling.rows > least ? tiling.rows : least, blocks = (rows + each - 1) / each;
    if (!tiling.has_column_sums)
        return blocks;
    return blocks == 0 ? 1 : blocks < MOST_PARTIAL_ROWS ? blocks : (size_t)MOST_PARTIAL_ROWS;
}
