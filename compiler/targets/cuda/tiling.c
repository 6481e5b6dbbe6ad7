#include "targets/cuda/cuda.h"

/* A block of MOST_LANES threads still has 128 registers for each. */
enum { WARP = 32, MOST_LANES = 512 };

static size_t widest_piece(size_t cols, size_t most) {
    while (cols % most)
        most /= 2;
    return most;
}

static bool has_row_sums(const struct loop *loop) {
    for (size_t id = 0; id < loop->body.scalars.count; id++)
        if (loop->body.scalars.items[id]->primitive == PRIM_ROW_SUM)
            return true;
    return false;
}

/* A piece is 16 bytes of the narrowest type. Sums along a row take wide ones too, to need fewer
 * warps. */
size_t thread_width(const struct loop *loop) {
    bool is_wide = has_row_sums(loop);
    for (size_t i = 0; !loop->is_batched && i < loop->args.count; i++)
        is_wide |= ginc_dtype_bytes(loop->args.items[i].dtype) == 2;
    return widest_piece(loop->cols, is_wide ? 8 : 4);
}

bool row_fits_a_block(size_t cols) {
    return cols / widest_piece(cols, 8) <= MOST_LANES;
}

/* Blocks that leave column sums are few, so they are larger. */
struct ginc_gpu_tiling tile_loop(const struct loop *loop) {
    struct ginc_gpu_tiling tiling = {.has_row_sums = has_row_sums(loop)};
    for (size_t i = 0; i < loop->args.count; i++)
        tiling.has_column_sums |= loop->args.items[i].access == ACCESS_COLUMN_SUMS;
    if (!tiling.has_row_sums && !tiling.has_column_sums)
        return tiling;
    uint32_t threads = tiling.has_row_sums && tiling.has_column_sums ? 384 : 256;
    uint32_t pieces = (uint32_t)(loop->cols / thread_width(loop));
    tiling.cols = (uint32_t)loop->cols;
    tiling.lanes = tiling.has_row_sums ? (pieces + WARP - 1) / WARP * WARP : WARP;
    tiling.rows = tiling.lanes < threads ? threads / tiling.lanes : 1;
    return tiling;
}

size_t shape_argument(const struct loop *loop) {
    size_t i = 0;
    while (i + 1 < loop->args.count && loop->args.items[i].access != ACCESS_EACH &&
           loop->args.items[i].access != ACCESS_BY_ROW)
        i++;
    return i;
}
