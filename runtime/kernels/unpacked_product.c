/* C [m, n] = A [m, k] B [k, n], for a plain B of floats, and for a small m, or a transposed A and a
 * small n. It sets C, unless the job `adds`. A task has a strip of C along its long side, which
 * stays in cache while a few rows of the large operand go by at a time. */
#include "kernels/unpacked_product.h"

#include "kernels/blocked_product.h"
#include "kernels/strided_tile.h"

enum {
    MOST_ROWS = 64,
    /* Rows of B that lie whole pages apart push each other out of the caches. */
    PAGE_FLOATS = 1024,
    MOST_ROWS_BY_PAGES = 16,
    MOST_COLS = 16,
    LONGEST_STRIP = 256,
};

static bool has_few_cols(const struct job *job) {
    return job->call->options.transpose_a && job->cols <= MOST_COLS;
}

/* Of the depth, at a time. Tiles share the lines of a transposed A, so fewer must stay in cache. */
static size_t steps_at_once(const struct job *job) {
    return has_few_cols(job) ? 64 : 128;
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
    return take_rows(&all, steps_at_once(job));
}

/* The last tile may take some rows from the one before, so that it has FEWEST_ROWS. A skinny tile
 * stores whole vectors, so each row of c must be one. */
static size_t next_tile_rows(const struct product *product, size_t rows_left) {
    if (product->c_stride == LANES && product->depth % STEPS_PER_FETCH == 0 &&
        rows_left >= SKINNY_ROWS)
        return SKINNY_ROWS;
    return rows_left <= TILE_ROWS ? rows_left : min_size(rows_left - FEWEST_ROWS, TILE_ROWS);
}

static void multiply_steps(const struct product *product, struct lookahead *ahead) {
    size_t down = 0;
    for (size_t left = product->rows; left; down++)
        left -= next_tile_rows(product, left);
    spread_over(ahead,
                down * divide_up(product->cols, TILE_COLS) * (product->depth / STEPS_PER_FETCH));
    struct product tile = *product;
    for (size_t left = 0; left < product->cols; left += TILE_COLS, tile.b += TILE_COLS) {
        tile.cols = min_size(TILE_COLS, product->cols - left);
        for (size_t top = 0; top < product->rows; top += tile.rows) {
            tile.rows = next_tile_rows(product, product->rows - top);
            tile.a = product->a + top * tile.a_row_stride;
            tile.c = product->c + top * tile.c_stride + left;
            multiply_strided_tile(&tile, ahead);
        }
    }
}

/* A strip that is visited many times is summed in the workspace. In C itself, each core's hardware
 * prefetcher would keep taking lines from the next core's strip. */
void run_unpacked_product(const struct job *job, size_t task, void *memory) {
    struct product_workspace *workspace = memory;
    struct view a = job->operands[A], b = job->operands[B], c = job->operands[C];
    struct ginc_block strip = strip_of(job, task);
    size_t steps = steps_at_once(job);
    bool flips_a = job->call->options.transpose_a, is_apart = depth_of(job) > steps;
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
    for (size_t start = 0; rest.rows; start += steps) {
        product.depth = take_rows(&rest, steps).rows;
        product.a =
            row_of(a, 0) + strip.top * product.a_row_stride + start * product.a_depth_stride;
        product.b = row_of(b, start) + strip.left;
        product.adds = start > 0 || job->adds;
        struct patch next = rest.rows ? rest : job->upcoming;
        next = take_rows(&next, steps);
        workspace->ahead.count = 0;
        if (rest.rows && !flips_a)
            look_ahead_to(&workspace->ahead, (struct patch){.first = product.a + steps,
                                                            .rows = product.rows,
                                                            .cols = next.rows,
                                                            .stride = a.cols});
        look_ahead_to(&workspace->ahead, next);
        multiply_steps(&product, &workspace->ahead);
    }
    if (is_apart)
        store_block(result, c.cols, product.c, product.c_stride, product.rows, product.cols);
    finish_block(job, strip);
}
