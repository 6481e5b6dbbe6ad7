/* tile_loops.h: the register tile's loops. They are always inlined with constant sizes and a
 * constant arithmetic, which keeps the sums in registers. */
#pragma once

#include "kernels/tile.h"
#include "kernels/tuning.h"

enum arithmetic { FLOATS, PAIRS, PAIRS_BY_INSTRUCTION };

enum { STEPS_AHEAD = 8 }; /* how far ahead packed B is prefetched, where it is */

INLINE vec splat_factor(const float *a, enum arithmetic arithmetic) {
    return arithmetic == FLOATS ? vec_splat(*a) : vec_splat_pair(a);
}

INLINE vec add_term(vec sum, vec a, vec b, enum arithmetic arithmetic) {
    return arithmetic == FLOATS ? vec_fma(a, b, sum)
                                : vec_dot_pairs(a, b, sum, arithmetic == PAIRS_BY_INSTRUCTION);
}

/* One tile of c = a b. */
INLINE void multiply_fixed(const struct product *product, int rows, int vectors,
                           enum arithmetic arithmetic) {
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
            vec factor = splat_factor(a + i * a_row, arithmetic);
            UNROLL for (int v = 0; v < vectors; v++) {
                sums[i][v] = add_term(sums[i][v], factor, across[v], arithmetic);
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

INLINE void multiply_rows(const struct product *product, int rows, enum arithmetic arithmetic) {
    size_t vectors = divide_up(product->cols, LANES);
    if (vectors == TILE_VECTORS)
        multiply_fixed(product, rows, TILE_VECTORS, arithmetic);
    else if (vectors == 1)
        multiply_fixed(product, rows, 1, arithmetic);
#if TILE_VECTORS == 4
    else if (vectors == 2)
        multiply_fixed(product, rows, 2, arithmetic);
    else
        multiply_fixed(product, rows, 3, arithmetic);
#endif
}

INLINE void multiply_any_tile(const struct product *product, enum arithmetic arithmetic) {
    switch (product->rows) {
    case 1:
        multiply_rows(product, 1, arithmetic);
        break;
    case 2:
        multiply_rows(product, 2, arithmetic);
        break;
    case 3:
        multiply_rows(product, 3, arithmetic);
        break;
    case 4:
        multiply_rows(product, 4, arithmetic);
        break;
    case 5:
        multiply_rows(product, 5, arithmetic);
        break;
    default:
        multiply_rows(product, TILE_ROWS, arithmetic);
    }
}

struct tile_size {
    int rows, vectors;
};

#define WHOLE_TILE ((struct tile_size){TILE_ROWS, TILE_VECTORS})

/* These two take a tile of whole vectors at `c`. */
INLINE void start_sums(vec sums[][TILE_VECTORS], struct tile_size size, const float *c,
                       const struct product *product) {
    UNROLL for (int i = 0; i < size.rows; i++) {
        UNROLL for (int v = 0; v < size.vectors; v++) {
            sums[i][v] = product->adds ? vec_load(c + i * product->c_stride + v * LANES) : (vec){0};
        }
    }
}

INLINE void store_sums(float *c, vec sums[][TILE_VECTORS], struct tile_size size,
                       const struct product *product) {
    size_t c_row = product->c_stride;
    UNROLL for (int i = 0; i < size.rows; i++) {
        UNROLL for (int v = 0; v < size.vectors; v++) {
            vec_store(c + i * c_row + v * LANES, sums[i][v]);
        }
    }
}

/* One step along the depth: sums[i, :] += a[i] across[:]. */
INLINE void add_outer_product(vec sums[][TILE_VECTORS], struct tile_size size, const float *a,
                              size_t a_row, const vec *across, enum arithmetic arithmetic) {
    UNROLL for (int i = 0; i < size.rows; i++) {
        vec factor = splat_factor(a + i * a_row, arithmetic);
        UNROLL for (int v = 0; v < size.vectors; v++) {
            if (arithmetic == FLOATS)
                vec_accumulate(&sums[i][v], factor, across[v]);
            else
                sums[i][v] = add_term(sums[i][v], factor, across[v], arithmetic);
        }
    }
}

/* The same, from a row of B. */
INLINE void add_step(vec sums[][TILE_VECTORS], struct tile_size size, const float *a, size_t a_row,
                     const float *b, bool fetches_b, enum arithmetic arithmetic) {
    vec across[TILE_VECTORS];
    UNROLL for (int v = 0; v < size.vectors; v++) {
        across[v] = vec_load(b + v * LANES);
        if (fetches_b && v * sizeof(vec) % LINE_BYTES == 0)
            fetch_line((uintptr_t)(b + v * LANES) + STEPS_AHEAD * sizeof across);
    }
    add_outer_product(sums, size, a, a_row, across, arithmetic);
}

/* Steps along the depth for each line of the lookahead that is prefetched. */
INLINE size_t steps_per_fetch(enum arithmetic arithmetic) {
    return arithmetic == FLOATS ? 4 : 2;
}

/* A row of whole tiles. Most of a training step is spent here. It is inlined with a constant
 * `a_step`, so the inner loop is little but multiply-adds. */
INLINE void multiply_whole_panels(const struct product *product, struct lookahead *ahead,
                                  size_t a_row, size_t a_step, bool fetches_b,
                                  enum arithmetic arithmetic) {
    const float *b = product->b;
    size_t place = 0, pace = ahead->pace, depth = product->depth;
    size_t steps = steps_per_fetch(arithmetic);
    float *c = product->c;
    for (size_t panels = product->cols / TILE_COLS; panels; panels--, c += TILE_COLS) {
        vec sums[TILE_ROWS][TILE_VECTORS];
        start_sums(sums, WHOLE_TILE, c, product);
        const float *a = product->a;
        for (size_t left = depth / steps; left; left--, place += pace) {
            fetch_line(ahead->lines[place >> PLACE_BITS]);
            UNROLL for (size_t step = 0; step < steps; step++, a += a_step, b += TILE_COLS) {
                add_step(sums, WHOLE_TILE, a, a_row, b, fetches_b, arithmetic);
            }
        }
        for (size_t left = depth % steps; left; left--, a += a_step, b += TILE_COLS)
            add_step(sums, WHOLE_TILE, a, a_row, b, false, arithmetic);
        store_sums(c, sums, WHOLE_TILE, product);
    }
}

INLINE void multiply_whole_tiles(const struct product *product, struct lookahead *ahead,
                                 bool fetches_b, enum arithmetic arithmetic) {
    if (product->a_depth_stride == 1)
        multiply_whole_panels(product, ahead, product->a_row_stride, 1, fetches_b, arithmetic);
    else
        multiply_whole_panels(product, ahead, 1, TILE_ROWS, fetches_b, arithmetic);
}

/* The rest of a row of tiles, after `done` columns. */
INLINE void multiply_edges(const struct product *product, size_t done,
                           void (*multiply_edge)(const struct product *)) {
    for (struct product edge = *product; done < product->cols; done += TILE_COLS) {
        edge.cols = min_size(TILE_COLS, product->cols - done);
        edge.b = product->b + done * product->depth;
        edge.c = product->c + done;
        multiply_edge(&edge);
    }
}

/* As multiply_panels. `multiply_edge` takes the tiles that are not whole. */
INLINE void multiply_row_of_tiles(const struct product *product, struct lookahead *ahead,
                                  enum arithmetic arithmetic,
                                  void (*multiply_edge)(const struct product *)) {
    size_t done = product->rows == TILE_ROWS ? product->cols / TILE_COLS * TILE_COLS : 0;
    spread_over(ahead, done / TILE_COLS * (product->depth / steps_per_fetch(arithmetic)));
    if (done && arithmetic == FLOATS && tuning.fetches_panels)
        multiply_whole_tiles(product, ahead, true, arithmetic);
    else if (done)
        multiply_whole_tiles(product, ahead, false, arithmetic);
    multiply_edges(product, done, multiply_edge);
}
