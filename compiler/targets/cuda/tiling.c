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

static uint32_t lanes_of_row(size_t cols, size_t width) {
    return (uint32_t)(cols / width + WARP - 1) / WARP * WARP;
}

static uint32_t rows_that_fit(size_t cols, uint32_t threads) {
    uint32_t lanes = lanes_of_row(cols, widest_piece(cols, 8));
    return lanes < threads ? threads / lanes : 1;
}

/* Blocks that leave column sums are few, so they are larger. */
struct ginc_gpu_tiling tile_column_sums(size_t cols) {
    return (struct ginc_gpu_tiling){
        .cols = (uint32_t)cols, .rows = rows_that_fit(cols, 384), .has_column_sums = true};
}

/* The order of a sum follows from its tensor's shape alone, so fusion changes no bit. */
struct ginc_gpu_tiling tile_loop(const struct loop *loop) {
    enum { USUAL_THREADS = 256, CUT_THREADS = 128 };
    struct ginc_gpu_tiling tiling = {0};
    if (has_row_sums(loop))
        tiling = (struct ginc_gpu_tiling){.cols = (uint32_t)loop->cols,
                                          .rows = rows_that_fit(loop->cols, USUAL_THREADS)};
    for (size_t i = 0; i < loop->args.count; i++)
        if (loop->args.items[i].access == ACCESS_COLUMN_SUMS)
            tiling = tile_column_sums(loop->cols);
    if (has_row_sums(loop))
        tiling.lanes = lanes_of_row(loop->cols, thread_width(loop));
    else if (tiling.has_column_sums)
        tiling.lanes = lanes_of_row(CUT_THREADS / tiling.rows, 1);
    return tiling;
}

size_t shape_argument(const struct loop *loop) {
    size_t i = 0;
    while (i + 1 < loop->args.count && loop->args.items[i].access != ACCESS_EACH &&
           loop->args.items[i].access != ACCESS_BY_ROW)
        i++;
    return i;
}
