#include "kernels/tile.h"

#include "kernels/tile_loops.h"

void multiply_tile(const struct product *product) {
    multiply_any_tile(product, FLOATS);
}

void multiply_panels(const struct product *product, struct lookahead *ahead) {
    multiply_row_of_tiles(product, ahead, FLOATS, multiply_tile);
}

/* One whole tile at `c`, which copies its columns of B from `from` to `panel`. */
INLINE void multiply_and_pack_tile(const struct product *product, struct lookahead *ahead, float *c,
                                   float *panel, const float *from, size_t stride) {
    enum { ROWS_AHEAD = 16 };
    const float *a = product->a;
    size_t a_row = product->a_row_stride, a_step = product->a_depth_stride;
    size_t place = ahead->place, pace = ahead->pace;
    vec sums[TILE_ROWS][TILE_VECTORS];
    start_sums(sums, WHOLE_TILE, c, product);
    for (size_t left = product->depth; left; left--, place += pace) {
        fetch_line(ahead->lines[place >> PLACE_BITS]);
        vec across[TILE_VECTORS];
        UNROLL for (size_t v = 0; v < TILE_VECTORS; v++) {
            if (v * LANES % LINE_FLOATS == 0)
                fetch_line((uintptr_t)(from + v * LANES) + ROWS_AHEAD * stride * sizeof(float));
            across[v] = vec_load(from + v * LANES);
            vec_store(panel + v * LANES, across[v]);
        }
        add_outer_product(sums, WHOLE_TILE, a, a_row, across, FLOATS);
        a += a_step, from += stride, panel += TILE_COLS;
    }
    store_sums(c, sums, WHOLE_TILE, product);
    ahead->place = place;
}

void multiply_and_pack(const struct product *product, struct lookahead *ahead, struct patch plain) {
    size_t whole = product->cols / TILE_COLS * TILE_COLS;
    spread_over(ahead, whole / TILE_COLS * product->depth);
    for (size_t j = 0; j < whole; j += TILE_COLS)
        multiply_and_pack_tile(product, ahead, product->c + j,
                               (float *)product->b + j * product->depth, plain.first + j,
                               plain.stride);
    multiply_edges(product, whole, multiply_tile);
}

void multiply_in_place(const struct product *product) {
    struct product tile = *product;
    for (size_t left = 0; left < product->cols; left += TILE_COLS) {
        tile.cols = min_size(TILE_COLS, product->cols - left);
        tile.b = product->b + left;
        size_t top = 0;
        for (; tile.cols == TILE_COLS && top + TILE_ROWS <= product->rows; top += TILE_ROWS) {
            struct product whole = tile;
            whole.cols = TILE_COLS;
            whole.a = product->a + top * product->a_row_stride;
            whole.c = product->c + top * product->c_stride + left;
            multiply_fixed(&whole, TILE_ROWS, TILE_VECTORS, FLOATS);
        }
        for (; top < product->rows; top += TILE_ROWS) {
            tile.rows = min_size(TILE_ROWS, product->rows - top);
            tile.a = product->a + top * product->a_row_stride;
            tile.c = product->c + top * product->c_stride + left;
            multiply_tile(&tile);
        }
    }
}

void copy_block(float *to, size_t to_stride, const float *from, size_t from_stride, size_t rows,
                size_t cols) {
    size_t whole = cols / LANES * LANES;
    for (size_t i = 0; i < rows; i++, to += to_stride, from += from_stride) {
        for (size_t j = 0; j < whole; j += LANES)
            vec_store(to + j, vec_load(from + j));
        if (whole < cols)
            vec_store(to + whole, vec_load_some(from + whole, (ptrdiff_t)(cols - whole)));
    }
}

void store_block(float *to, size_t to_stride, const float *from, size_t from_stride, size_t rows,
                 size_t cols) {
    for (size_t i = 0; i < rows; i++, to += to_stride, from += from_stride)
        for (size_t j = 0; j < cols; j += LANES)
            vec_store_some(to + j, vec_load(from + j), (ptrdiff_t)(cols - j));
}

/* At most LANES by LANES, in registers. */
INLINE void transpose_square(float *to, size_t to_stride, const float *from, size_t from_stride,
                             size_t rows, size_t cols) {
    vec square[LANES];
    UNROLL for (size_t i = 0; i < LANES; i++) {
        square[i] = i < rows ? vec_load_some(from + i * from_stride, (ptrdiff_t)cols) : (vec){0};
    }
    vec_transpose(square);
    UNROLL for (size_t j = 0; j < LANES; j++) {
        if (j < cols)
            vec_store(to + j * to_stride, square[j]);
    }
}

void transpose_block(float *to, size_t to_stride, const float *from, size_t from_stride,
                     size_t rows, size_t cols) {
    for (size_t i = 0; i < rows; i += LANES) {
        for (size_t j = 0; j < cols; j += LANES) {
            float *corner = to + j * to_stride + i;
            const float *source = from + i * from_stride + j;
            if (rows - i >= LANES && cols - j >= LANES)
                transpose_square(corner, to_stride, source, from_stride, LANES, LANES);
            else if (cols - j >= LANES)
                transpose_square(corner, to_stride, source, from_stride, rows - i, LANES);
            else
                transpose_square(corner, to_stride, source, from_stride, rows - i, cols - j);
        }
    }
}
