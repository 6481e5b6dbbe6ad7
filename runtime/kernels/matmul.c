/* ginc's matrix product. A task packs a block of B into panels that stay in the second-level cache,
 * and runs the register tile down A, which is read in place unless it is transposed. */
#include "kernels/kernel.h"
#include "kernels/tile.h"

enum {
    /* A packed block of B fills about a third of the cache that comes with these vectors. */
    BLOCK_COLS = 192,
    BLOCK_DEPTH = LANES == 16 ? 512 : 256,
    /* Rows of a transposed A that are packed at a time: whole tiles, and whole cache lines. */
    STRIP_ROWS = 48,
    /* More rows than this would push C out of cache between two blocks of depth. */
    BLOCK_ROWS = 1024,
    /* What fetching one float of A, and packing one of B, costs in multiply-adds. */
    A_COST = 4,
    B_COST = 12,
    SMALLEST_TASK = 1 << 16, /* multiply-adds */
};

static size_t depth_of(const struct job *job) {
    return job->call->options.transpose_a ? job->operands[1].rows : job->operands[1].cols;
}

/* Tries the cuts that could suit this many threads, and keeps the one that should end first. */
static void cut_product(struct job *job) {
    size_t tiles = divide_up(job->rows, TILE_ROWS), panels = divide_up(job->cols, TILE_COLS);
    size_t fewest_cols = divide_up(job->cols, BLOCK_COLS);
    size_t fewest_rows = divide_up(job->rows, BLOCK_ROWS), best = SIZE_MAX;
    size_t threads = min_size(job->threads, job->rows * job->cols * depth_of(job) / SMALLEST_TASK);
    job->row_parts = fewest_rows;
    job->col_parts = fewest_cols;
    for (size_t across = fewest_cols; across < fewest_cols + threads && across <= panels;
         across++) {
        size_t rounds = divide_up(across * fewest_rows, threads);
        for (size_t extra = 0; extra < 3; extra++) {
            size_t down = min_size((rounds + extra) * threads / across, tiles);
            size_t rows = divide_up(tiles, down) * TILE_ROWS;
            size_t cols = divide_up(panels, across) * TILE_COLS;
            size_t cost =
                divide_up(across * down, threads) * (rows * cols + A_COST * rows + B_COST * cols);
            if (cost < best) {
                best = cost;
                job->row_parts = down;
                job->col_parts = across;
            }
        }
    }
}

static void pack_b(const struct job *job, float *panels, struct ginc_block block, size_t start,
                   size_t depth) {
    struct view b = job->operands[2];
    for (size_t left = block.left; left < block.right; left += TILE_COLS) {
        size_t width = min_size(TILE_COLS, block.right - left);
        float *panel = panels + (left - block.left) * depth;
        if (job->call->options.transpose_b)
            transpose_block(panel, TILE_COLS, row_of(b, left) + start, b.cols, width, depth);
        else
            copy_block(panel, TILE_COLS, row_of(b, start) + left, b.cols, depth, width);
    }
}

static void run_product(const struct job *job, size_t task, void *workspace) {
    struct view c = job->operands[0], a = job->operands[1];
    struct ginc_block block = task_block(job, task, TILE_ROWS, TILE_COLS);
    float *panels = workspace, *strip = panels + (size_t)BLOCK_COLS * BLOCK_DEPTH;
    bool is_transposed = job->call->options.transpose_a;
    size_t total = depth_of(job), passes = max_size(divide_up(total, BLOCK_DEPTH), 1);
    struct product tile = {
        .a_row_stride = is_transposed ? 1 : a.cols,
        .a_depth_stride = is_transposed ? STRIP_ROWS : 1,
        .b_stride = TILE_COLS,
        .c_stride = c.cols,
    };
    for (size_t pass = 0; pass < passes; pass++) {
        size_t start = part_start(total, SUM_LANES, passes, pass);
        tile.depth = part_start(total, SUM_LANES, passes, pass + 1) - start;
        tile.adds = pass > 0 || job->adds;
        pack_b(job, panels, block, start, tile.depth);
        for (size_t top = block.top; top < block.bottom; top += TILE_ROWS) {
            size_t in_strip = (top - block.top) % STRIP_ROWS;
            if (is_transposed && in_strip == 0)
                copy_block(strip, STRIP_ROWS, row_of(a, start) + top, a.cols, tile.depth,
                           min_size(STRIP_ROWS, block.bottom - top));
            tile.rows = min_size(TILE_ROWS, block.bottom - top);
            tile.a = is_transposed ? strip + in_strip : row_of(a, top) + start;
            for (size_t left = block.left; left < block.right; left += TILE_COLS) {
                tile.cols = min_size(TILE_COLS, block.right - left);
                tile.b = panels + (left - block.left) * tile.depth;
                tile.c = row_of(c, top) + left;
                multiply_tile(&tile);
            }
            if (pass + 1 == passes)
                finish_block(job,
                             (struct ginc_block){top, top + tile.rows, block.left, block.right});
        }
    }
}

static size_t product_workspace(const struct job *job, size_t max_length) {
    (void)job, (void)max_length;
    return (size_t)(BLOCK_COLS + STRIP_ROWS) * BLOCK_DEPTH * sizeof(float);
}

const struct ginc_kernel ginc_matmul = {
    .name = "matmul",
    .result_count = 1,
    .cut = cut_product,
    .run = run_product,
    .workspace_bytes = product_workspace,
    .flops = product_flops,
};
