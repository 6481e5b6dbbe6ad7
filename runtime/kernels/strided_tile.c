#include "kernels/strided_tile.h"

#include "kernels/tile_loops.h"

/* One tile of c = a b, whose depth is a multiple of STEPS_PER_FETCH. It prefetches as it goes. */
INLINE void multiply_strided(const struct product *tile, struct lookahead *ahead, size_t a_row,
                             size_t a_step, int rows, int vectors) {
    const float *a = tile->a, *b = tile->b;
    float *c = tile->c;
    size_t b_step = tile->b_stride, place = ahead->place, pace = ahead->pace;
    struct tile_size size = {rows, vectors};
    vec sums[SKINNY_ROWS][TILE_VECTORS];
    start_sums(sums, size, c, tile);
    for (size_t left = tile->depth / STEPS_PER_FETCH; left; left--, place += pace) {
        fetch_line(ahead->lines[place >> PLACE_BITS]);
        UNROLL for (int step = 0; step < STEPS_PER_FETCH; step++, a += a_step, b += b_step) {
            add_step(sums, size, a, a_row, b, false, FLOATS);
        }
    }
    ahead->place = place;
    store_sums(c, sums, size, tile);
}

INLINE void multiply_sized(const struct product *tile, struct lookahead *ahead, int rows,
                           int vectors) {
    if (tile->a_row_stride == 1)
        multiply_strided(tile, ahead, 1, tile->a_depth_stride, rows, vectors);
    else
        multiply_strided(tile, ahead, tile->a_row_stride, 1, rows, vectors);
}

/* Each is a function of its own, so that its loop has all the registers. */
#define DEFINE_TILE(name, rows, vectors)                                                           \
    __attribute__((noinline)) static void name(const struct product *tile,                         \
                                               struct lookahead *ahead) {                          \
        multiply_sized(tile, ahead, rows, vectors);                                                \
    }

DEFINE_TILE(multiply_skinny, SKINNY_ROWS, 1)
DEFINE_TILE(multiply_whole, TILE_ROWS, TILE_VECTORS)
DEFINE_TILE(multiply_short, FEWEST_ROWS, TILE_VECTORS)
DEFINE_TILE(multiply_half, TILE_ROWS, TILE_VECTORS / 2)

void multiply_strided_tile(const struct product *tile, struct lookahead *ahead) {
    size_t rows = tile->depth % STEPS_PER_FETCH ? 0 : tile->rows;
    if (rows == SKINNY_ROWS) {
        multiply_skinny(tile, ahead);
    } else if (rows == TILE_ROWS && tile->cols == TILE_COLS) {
        multiply_whole(tile, ahead);
    } else if (rows == FEWEST_ROWS && tile->cols == TILE_COLS) {
        multiply_short(tile, ahead);
    } else if (rows == TILE_ROWS && tile->cols == TILE_COLS / 2) {
        multiply_half(tile, ahead);
    } else {
        for (size_t left = tile->depth / STEPS_PER_FETCH; left; left--, ahead->place += ahead->pace)
            fetch_line(ahead->lines[ahead->place >> PLACE_BITS]);
        multiply_tile(tile);
    }
}
