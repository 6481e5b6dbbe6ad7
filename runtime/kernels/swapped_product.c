/* C [m, n] = A [m, k] B [k, n], for a small m and a transposed B. It sets C. A task has a
 * strip of C's columns. It computes their transpose, B' A', in its workspace, and reads B in place.
 */
#include "kernels/swapped_product.h"

#include "kernels/blocked_product.h"
#include "kernels/strided_tile.h"

enum {
    MOST_ROWS = 64,
    LONGEST_STRIP = 768,
    PACKED_FLOATS = 1 << 15, /* of A, at a time */
};

bool is_better_swapped(const struct job *job) {
    struct ginc_options options = job->call->options;
    return options.transpose_b && !options.transpose_a && !job->adds && depth_of(job) > 0 &&
           job->rows > 0 && job->rows <= MOST_ROWS &&
           job->cols >= job->rows * max_size(worthwhile_threads(job), 1);
}

void cut_swapped_product(struct job *job) {
    job->row_parts = 1;
    job->col_parts = min_size(
        round_up(divide_up(job->cols, LONGEST_STRIP), max_size(worthwhile_threads(job), 1)),
        divide_up(job->cols, LINE_FLOATS));
}

static struct ginc_block strip_of(const struct job *job, size_t task) {
    return task_block(job, task, 1, LINE_FLOATS);
}

/* The rows of B that a strip reads, over the steps of the depth that are taken from `start` on. */
static struct patch patch_of_b(const struct job *job, struct ginc_block strip, size_t start) {
    size_t steps = PACKED_FLOATS / round_up(job->rows, TILE_COLS) / SUM_LANES * SUM_LANES;
    return patch_of(job->operands[B],
                    (struct ginc_block){.top = strip.left,
                                        .bottom = strip.right,
                                        .left = start,
                                        .right = min_size(start + steps, depth_of(job))});
}

struct patch first_swapped_read(const struct job *job, size_t task) {
    struct patch b = patch_of_b(job, strip_of(job, task), 0);
    return take_rows(&b, TILE_ROWS);
}

/* Sets c [rows, cols] to the transpose of `from`, whose rows are whole vectors. */
static void store_transposed(float *c, size_t c_stride, const float *from, size_t from_stride,
                             size_t rows, size_t cols) {
    for (size_t i = 0; i < rows; i += LANES) {
        for (size_t j = 0; j < cols; j += LANES) {
            vec square[LANES];
            UNROLL for (size_t r = 0; r < LANES; r++) {
                square[r] = vec_load(from + min_size(j + r, cols - 1) * from_stride + i);
            }
            vec_transpose(square);
            UNROLL for (size_t r = 0; r < LANES; r++) {
                if (i + r < rows)
                    vec_store_some(c + (i + r) * c_stride + j, square[r], (ptrdiff_t)(cols - j));
            }
        }
    }
}

INLINE void widen_as(float *to, size_t stride, struct patch b, enum ginc_dtype dtype) {
    for (size_t i = 0; i < b.rows; i++)
        for (size_t k = 0; k < cols_of(b, dtype); k += LANES)
            vec_store(to + i * stride + k, load_from(b, i, k, dtype));
}

/* Points the tile's `a` at these rows of B, or at a copy in floats if they are in 16 bits. */
static void ready_rows(struct product *tile, float *copy, struct patch b, enum ginc_dtype dtype) {
    tile->rows = b.rows;
    tile->a = dtype == GINC_F32 ? b.first : copy;
    tile->a_row_stride =
        dtype == GINC_F32 ? b.stride : round_up(tile->depth, LINE_FLOATS) + LINE_FLOATS;
    if (dtype == GINC_BF16)
        widen_as(copy, tile->a_row_stride, b, GINC_BF16);
    else if (dtype == GINC_F16)
        widen_as(copy, tile->a_row_stride, b, GINC_F16);
}

/* Its `b` is panels of [depth, TILE_COLS]. It prefetches `next` meanwhile. */
static void multiply_across(const struct product *row, struct lookahead *ahead, struct patch next) {
    ahead->count = 0;
    look_ahead_to(ahead, next);
    spread_over(ahead, divide_up(row->cols, TILE_COLS) * (row->depth / STEPS_PER_FETCH));
    struct product tile = *row;
    for (size_t left = 0; left < row->cols; left += TILE_COLS) {
        tile.cols = min_size(TILE_COLS, row->cols - left);
        tile.b = row->b + left * row->depth;
        tile.c = row->c + left;
        multiply_strided_tile(&tile, ahead);
    }
}

void run_swapped_product(const struct job *job, size_t task, void *memory) {
    struct product_workspace *workspace = memory;
    struct view a = job->operands[A], c = job->operands[C];
    struct ginc_block strip = strip_of(job, task);
    enum ginc_dtype dtype = job->operands[B].dtype;
    float *panels = workspace->b, *sums = panels + PACKED_FLOATS;
    float *widened = sums + (size_t)LONGEST_STRIP * MOST_ROWS;
    struct product row = {.cols = round_up(job->rows, LANES),
                          .a_depth_stride = 1,
                          .b = panels,
                          .b_stride = TILE_COLS,
                          .c_stride = round_up(job->rows, LANES)};
    for (size_t start = 0; start < a.cols; start += row.depth) {
        struct patch rest = patch_of_b(job, strip, start);
        row.depth = cols_of(rest, dtype);
        row.adds = start > 0;
        for (size_t i = 0; i < job->rows; i += TILE_COLS)
            transpose_block(panels + i * row.depth, TILE_COLS, row_of(a, i) + start, a.cols,
                            min_size(TILE_COLS, job->rows - i), row.depth);
        struct patch later =
            start + row.depth < a.cols ? patch_of_b(job, strip, start + row.depth) : job->upcoming;
        for (row.c = sums; rest.rows; row.c += TILE_ROWS * row.c_stride) {
            ready_rows(&row, widened, take_rows(&rest, TILE_ROWS), dtype);
            struct patch next = rest.rows ? rest : later;
            multiply_across(&row, &workspace->ahead, take_rows(&next, TILE_ROWS));
        }
    }
    store_transposed(row_of(c, 0) + strip.left, c.cols, sums, row.c_stride, job->rows,
                     strip.right - strip.left);
    finish_block(job, strip);
}
