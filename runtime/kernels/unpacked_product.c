/* C [m, n] = A [m, k] B [k, n], for a plain B of floats, and for a small m, or a transposed A and a
 * small n. It sets C, unless the job `adds`. A task has a strip of C along its long side, which
 * stays in cache while a few rows of the large operand go by at a time. */
#include "kernels/unpacked_product.h"

#include "kernels/blocked_product.h"

enum {
    MOST_ROWS = 64,
    /* Rows of B that lie whole pages apart push each other out of the caches. */
    PAGE_FLOATS = 1024,
    MOST_ROWS_BY_PAGES = 16,
    MOST_COLS = 16,
    STEPS = 64, /* of the depth, at a time */
    LONGEST_STRIP = 256,
    STEPS_PER_FETCH = 2,
    FEWEST_ROWS = 4, /* a shorter tile has too few sums to hide a multiply-add's latency */
};

static bool has_few_cols(const struct job *job) {
    return job->call->options.transpose_a && job->cols <= MOST_COLS;
}

bool is_better_unpacked(const struct job *job) {
    size_t most_rows = job->cols % PAGE_FLOATS ? MOST_ROWS : MOST_ROWS_BY_PAGES;
    return !job->call->options.transpose_b && job->operands[B].dtype == GINC_F32 &&
           depth_of(job) > 0 && job->rows > 0 && (job->rows <= most_rows || has_few_cols(job));
}

void cut_unpacked_product(struct job *job) {
    size_t length = has_few_cols(job) ? job->rows : job->cols;
    size_t threads = max_size(worthwhile_threads(job), 1);
    size_t parts = min_size(round_up(divide_up(length, LONGEST_STRIP), threads),
                            divide_up(length, has_few_cols(job) ? LINE_FLOATS : TILE_COLS));
    job->row_parts = has_few_cols(job) ? parts : 1;
    job->col_parts = has_few_cols(job) ? 1 : parts;
}

static struct ginc_block strip_of(const struct job *job, size_t task) {
    return task_block(job, task, LINE_FLOATS, TILE_COLS);
}

/* What the strip reads of the large operand, over the whole depth. */
static struct patch large_patch(const struct job *job, struct ginc_block strip) {
    if (has_few_cols(job))
        return patch_of(job->operands[A],
                        (struct ginc_block){0, depth_of(job), strip.top, strip.bottom});
    return patch_of(job->operands[B],
                    (struct ginc_block){0, depth_of(job), strip.left, strip.right});
}

struct patch first_unpacked_read(const struct job *job, size_t task) {
    struct patch all = large_patch(job, strip_of(job, task));
    return take_rows(&all, STEPS);
}

/* One tile of c = a b, whose depth is a multiple of STEPS_PER_FETCH. It prefetches as it goes. */
INLINE void multiply_strided(const struct product *tile, struct lookahead *ahead, size_t a_row,
                             size_t a_step, int rows, int vectors) {
    const float *a = tile->a, *b = tile->b;
    float *c = tile->c;
    size_t b_step = tile->b_stride, c_row = tile->c_stride, place = ahead->place,
           pace = ahead->pace;
    vec sums[SKINNY_ROWS][TILE_VECTORS];
    UNROLL for (int i = 0; i < rows; i++) {
        UNROLL for (int v = 0; v < vectors; v++) {
            sums[i][v] = tile->adds ? vec_load(c + i * c_row + v * LANES) : (vec){0};
        }
    }
    for (size_t left = tile->depth / STEPS_PER_FETCH; left; left--, place += pace) {
        fetch_line(ahead->lines[place >> PLACE_BITS]);
        UNROLL for (int step = 0; step < STEPS_PER_FETCH; step++, a += a_step, b += b_step) {
            vec across[TILE_VECTORS];
            UNROLL for (int v = 0; v < vectors; v++) {
                across[v] = vec_load(b + v * LANES);
            }
            UNROLL for (int i = 0; i < rows; i++) {
                vec factor = vec_splat(a[i * a_row]);
                UNROLL for (int v = 0; v < vectors; v++) {
                    vec_accumulate(&sums[i][v], factor, across[v]);
                }
            }
        }
    }
    ahead->place = place;
    UNROLL for (int i = 0; i < rows; i++) {
        UNROLL for (int v = 0; v < vectors; v++) {
            vec_store(c + i * c_row + v * LANES, sums[i][v]);
        }
    }
}

INLINE void multiply_sized(const struct product *tile, struct lookahead *ahead, int rows,
                           int vectors) {
    if (tile->a_row_stride == 1)
        multiply_strided(tile, ahead, 1, tile->a_depth_stride, rows, vectors);
    else
        multiply_strided(tile, ahead, tile->a_row_stride, 1, rows, vectors);
}

static void multiply_skinny(const struct product *tile, struct lookahead *ahead) {
    multiply_sized(tile, ahead, SKINNY_ROWS, 1);
}

static void multiply_whole(const struct product *tile, struct lookahead *ahead) {
    multiply_sized(tile, ahead, TILE_ROWS, TILE_VECTORS);
}

static void multiply_short(const struct product *tile, struct lookahead *ahead) {
    multiply_sized(tile, ahead, FEWEST_ROWS, TILE_VECTORS);
}

static void multiply_edge(const struct product *tile, struct lookahead *ahead) {
    for (size_t left = tile->depth / STEPS_PER_FETCH; left; left--, ahead->place += ahead->pace)
        fetch_line(ahead->lines[ahead->place >> PLACE_BITS]);
    multiply_tile(tile);
}

/* Called through a pointer, each loop has all the registers to itself. */
typedef void tile_function(const struct product *tile, struct lookahead *ahead);

static tile_function *function_for(const struct product *tile) {
    if (tile->rows == SKINNY_ROWS)
        return multiply_skinny;
    if (tile->cols < TILE_COLS || tile->depth % STEPS_PER_FETCH)
        return multiply_edge;
    return tile->rows == TILE_ROWS     ? multiply_whole
           : tile->rows == FEWEST_ROWS ? multiply_short
                                       : multiply_edge;
}

/* The last tile may take some rows from the one before, so that it has FEWEST_ROWS. A skinny tile
 * stores whole vectors, so each row of c must be one. */
static size_t next_tile_rows(const struct product *product, size_t rows_left) {
    if (product->c_stride == LANES && product->depth % STEPS_PER_FETCH == 0 &&
        rows_left >= SKINNY_ROWS)
        return SKINNY_ROWS;
    return rows_left <= TILE_ROWS ? rows_left : min_size(rows_left - FEWEST_ROWS, TILE_ROWS);
}

static void multiply_steps(const struct product *product, struct lookahead *ahead,
                           struct patch next) {
    size_t down = 0;
    for (size_t left = product->rows; left; down++)
        left -= next_tile_rows(product, left);
    ahead->count = 0;
    look_ahead_to(ahead, next);
    spread_over(ahead,
                down * divide_up(product->cols, TILE_COLS) * (product->depth / STEPS_PER_FETCH));
    struct product tile = *product;
    for (size_t left = 0; left < product->cols; left += TILE_COLS, tile.b += TILE_COLS) {
        tile.cols = min_size(TILE_COLS, product->cols - left);
        for (size_t top = 0; top < product->rows; top += tile.rows) {
            tile.rows = next_tile_rows(product, product->rows - top);
            tile.a = product->a + top * tile.a_row_stride;
            tile.c = product->c + top * tile.c_stride + left;
            function_for (&tile)(&tile, ahead);
        }
    }
}

/* A strip that is visited many times is summed in the workspace. In C itself, each core's hardware
 * prefetcher would keep taking lines from the next core's strip. */
void run_unpacked_product(const struct job *job, size_t task, void *memory) {
    struct product_workspace *workspace = memory;
    struct view a = job->operands[A], b = job->operands[B], c = job->operands[C];
    struct ginc_block strip = strip_of(job, task);
    bool flips_a = job->call->options.transpose_a, is_apart = depth_of(job) > STEPS;
    float *result = row_of(c, strip.top) + strip.left;
    struct product product = {.rows = strip.bottom - strip.top,
                              .cols = strip.right - strip.left,
                              .a_row_stride = flips_a ? 1 : a.cols,
                              .a_depth_stride = flips_a ? a.cols : 1,
                              .b_stride = b.cols,
                              .c = is_apart ? workspace->b : result,
                              .c_stride =
                                  is_apart ? round_up(strip.right - strip.left, LANES) : c.cols};
    if (is_apart && job->adds)
        copy_block(product.c, product.c_stride, result, c.cols, product.rows, product.cols);
    struct patch rest = large_patch(job, strip);
    for (size_t start = 0; rest.rows; start += STEPS) {
        product.depth = take_rows(&rest, STEPS).rows;
        product.a =
            row_of(a, 0) + strip.top * product.a_row_stride + start * product.a_depth_stride;
        product.b = row_of(b, start) + strip.left;
        product.adds = start > 0 || job->adds;
        struct patch next = rest.rows ? rest : job->upcoming;
        multiply_steps(&product, &workspace->ahead, take_rows(&next, STEPS));
    }
    if (is_apart)
        store_block(result, c.cols, product.c, product.c_stride, product.rows, product.cols);
    finish_block(job, strip);
}
