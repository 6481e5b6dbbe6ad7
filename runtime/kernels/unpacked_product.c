/* C [m, n] = A [m, k] B [k, n], for a plain B of floats, and for a small m, or a transposed A and a
 * small n. It sets C, unless the job `adds`. A task has a strip of C along its long side, which
 * stays in cache while a few rows of the large operand go by at a time. */
#include "kernels/unpacked_product.h"

#include "kernels/blocked_product.h"
#include "kernels/tile_loops.h"

enum {
    MOST_ROWS = 64,
    /* Rows of B that lie whole pages apart push each other out of the caches. */
    PAGE_FLOATS = 1024,
    MOST_ROWS_BY_PAGES = 16,
    MOST_COLS = 16,
    STEPS = 64, /* of the depth, at a time */
    LONGEST_STRIP = 256,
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
                            divide_up(length, has_few_cols(job) ? TILE_ROWS : TILE_COLS));
    job->row_parts = has_few_cols(job) ? parts : 1;
    job->col_parts = has_few_cols(job) ? 1 : parts;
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
    struct patch all = large_patch(job, task_block(job, task, TILE_ROWS, TILE_COLS));
    return take_rows(&all, STEPS);
}

INLINE struct product tile_at(const struct product *product, size_t top, size_t left, size_t rows,
                              size_t cols) {
    struct product tile = *product;
    tile.rows = rows;
    tile.cols = cols;
    tile.a += top * tile.a_row_stride;
    tile.b += left;
    tile.c += top * tile.c_stride + left;
    return tile;
}

/* A tile of under four rows has too few sums to hide a multiply-add's latency, so the last tile
 * takes some rows from the one before. */
INLINE size_t next_tile_rows(size_t rows_left) {
    enum { FEWEST_ROWS = 4 };
    return rows_left <= TILE_ROWS ? rows_left : min_size(rows_left - FEWEST_ROWS, TILE_ROWS);
}

/* Each tile prefetches an equal share of `next`. */
static void multiply_steps(const struct product *product, struct patch next) {
    size_t tiles = divide_up(product->rows, TILE_ROWS) * divide_up(product->cols, TILE_COLS);
    size_t share =
        divide_up(next.rows * divide_up(next.cols * sizeof(float), LINE_BYTES), max_size(tiles, 1));
    struct fetcher fetcher = {next};
    for (size_t left = 0; left < product->cols; left += TILE_COLS) {
        for (size_t top = 0, rows = 0; top < product->rows; top += rows) {
            rows = next_tile_rows(product->rows - top);
            for (size_t i = 0; i < share; i++)
                fetch_next(&fetcher);
            if (rows == TILE_ROWS && left + TILE_COLS <= product->cols) {
                struct product whole = tile_at(product, top, left, TILE_ROWS, TILE_COLS);
                multiply_fixed(&whole, TILE_ROWS, TILE_VECTORS, FLOATS);
            } else {
                struct product edge =
                    tile_at(product, top, left, rows, min_size(TILE_COLS, product->cols - left));
                multiply_tile(&edge);
            }
        }
    }
}

void run_unpacked_product(const struct job *job, size_t task) {
    struct view a = job->operands[A], b = job->operands[B], c = job->operands[C];
    struct ginc_block strip = task_block(job, task, TILE_ROWS, TILE_COLS);
    bool flips_a = job->call->options.transpose_a;
    struct product product = {.rows = strip.bottom - strip.top,
                              .cols = strip.right - strip.left,
                              .a_row_stride = flips_a ? 1 : a.cols,
                              .a_depth_stride = flips_a ? a.cols : 1,
                              .b_stride = b.cols,
                              .c = row_of(c, strip.top) + strip.left,
                              .c_stride = c.cols};
    struct patch rest = large_patch(job, strip);
    for (size_t start = 0; rest.rows; start += STEPS) {
        product.depth = take_rows(&rest, STEPS).rows;
        product.a =
            row_of(a, 0) + strip.top * product.a_row_stride + start * product.a_depth_stride;
        product.b = row_of(b, start) + strip.left;
        product.adds = start > 0 || job->adds;
        struct patch next = rest.rows ? rest : job->upcoming;
        multiply_steps(&product, take_rows(&next, STEPS));
    }
    finish_block(job, strip);
}
