#include "kernels/tile.h"

#include "kernels/kernel.h"

/* One tile of c = a b. Always inlined with constant `rows` and `vectors`, which keeps the sums in
 * registers. */
INLINE void multiply_fixed(const struct product *product, int rows, int vectors) {
    const float *a = product->a, *b = product->b;
    float *c = product->c;
    size_t a_row = product->a_row_stride, a_step = product->a_depth_stride;
    size_t b_step = product->b_stride, c_row = product->c_stride;
    ptrdiff_t cols = (ptrdiff_t)product->cols;

    vec sums[TILE_ROWS][TILE_VECTORS];
    UNROLL for (int i = 0; i < rows; i++) {
        UNROLL for (int v = 0; v < vectors; v++) {
            ptrdiff_t count = v + 1 < vectors ? LANES : cols - v * LANES;
            sums[i][v] = product->adds ? vec_load_some(c + i * c_row + v * LANES, count) : (vec){0};
        }
    }
    for (size_t left = product->depth; left; left--, a += a_step, b += b_step) {
        vec across[TILE_VECTORS];
        UNROLL for (int v = 0; v < vectors; v++) {
            across[v] = vec_load(b + v * LANES);
        }
        UNROLL for (int i = 0; i < rows; i++) {
            vec factor = vec_splat(a[i * a_row]);
            UNROLL for (int v = 0; v < vectors; v++) {
                sums[i][v] = vec_fma(factor, across[v], sums[i][v]);
            }
        }
    }
    UNROLL for (int i = 0; i < rows; i++) {
        UNROLL for (int v = 0; v < vectors; v++) {
            ptrdiff_t count = v + 1 < vectors ? LANES : cols - v * LANES;
            vec_store_some(c + i * c_row + v * LANES, sums[i][v], count);
        }
    }
}

INLINE void multiply_rows(const struct product *product, int rows) {
    size_t vectors = divide_up(product->cols, LANES);
    if (vectors == TILE_VECTORS)
        multiply_fixed(product, rows, TILE_VECTORS);
    else if (vectors == 1)
        multiply_fixed(product, rows, 1);
#if TILE_VECTORS == 4
    else if (vectors == 2)
        multiply_fixed(product, rows, 2);
    else
        multiply_fixed(product, rows, 3);
#endif
}

void multiply_tile(const struct product *product) {
    switch (product->rows) {
    case 1:
        multiply_rows(product, 1);
        break;
    case 2:
        multiply_rows(product, 2);
        break;
    case 3:
        multiply_rows(product, 3);
        break;
    case 4:
        multiply_rows(product, 4);
        break;
    case 5:
        multiply_rows(product, 5);
        break;
    default:
        multiply_rows(product, TILE_ROWS);
    }
}

/* One step along the depth: sums[i, :] += a[i] b[:]. */
INLINE void add_outer_product(vec sums[TILE_ROWS][TILE_VECTORS], const float *a, size_t a_row,
                              const float *b, int rows) {
    vec across[TILE_VECTORS];
    UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
        across[v] = vec_load(b + v * LANES);
    }
    UNROLL for (int i = 0; i < rows; i++) {
        vec factor = vec_splat(a[i * a_row]);
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
            vec_accumulate(&sums[i][v], factor, across[v]);
        }
    }
}

/* A row of whole tiles. Most of a training step is spent here. It is inlined with a constant
 * `a_step`, so the inner loop is little but multiply-adds. */
INLINE void multiply_whole_panels(const struct product *product, struct lookahead *ahead, int rows,
                                  size_t a_row, size_t a_step) {
    const float *b = product->b;
    size_t place = 0, pace = ahead->pace, depth = product->depth, c_row = product->c_stride;
    float *c = product->c;
    for (size_t panels = product->cols / TILE_COLS; panels; panels--, c += TILE_COLS) {
        vec sums[TILE_ROWS][TILE_VECTORS];
        UNROLL for (int i = 0; i < rows; i++) {
            UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
                sums[i][v] = product->adds ? vec_load(c + i * c_row + v * LANES) : (vec){0};
            }
        }
        const float *a = product->a;
        for (size_t left = depth / STEPS_PER_FETCH; left; left--, place += pace) {
            fetch_line(ahead->lines[place >> PLACE_BITS]);
            UNROLL for (int step = 0; step < STEPS_PER_FETCH; step++, a += a_step, b += TILE_COLS) {
                add_outer_product(sums, a, a_row, b, rows);
            }
        }
        for (size_t left = depth % STEPS_PER_FETCH; left; left--, a += a_step, b += TILE_COLS)
            add_outer_product(sums, a, a_row, b, rows);
        UNROLL for (int i = 0; i < rows; i++) {
            UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
                vec_store(c + i * c_row + v * LANES, sums[i][v]);
            }
        }
    }
}

void multiply_panels(const struct product *product, struct lookahead *ahead) {
    size_t done = product->rows == TILE_ROWS ? product->cols / TILE_COLS * TILE_COLS : 0;
    spread_over(ahead, done / TILE_COLS * (product->depth / STEPS_PER_FETCH));
    if (done && product->a_depth_stride == 1)
        multiply_whole_panels(product, ahead, TILE_ROWS, product->a_row_stride, 1);
    else if (done)
        multiply_whole_panels(product, ahead, TILE_ROWS, 1, TILE_ROWS);
    for (struct product edge = *product; done < product->cols; done += TILE_COLS) {
        edge.cols = min_size(TILE_COLS, product->cols - done);
        edge.b = product->b + done * product->depth;
        edge.c = product->c + done;
        multiply_tile(&edge);
    }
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
            multiply_fixed(&whole, TILE_ROWS, TILE_VECTORS);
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
