#include "kernels/blocked_product.h"

enum {
    MOST_BLOCK_COLS = 1024,
    /* More rows than this would push C out of cache between two blocks of depth. */
    BLOCK_ROWS = 1024,
    /* For choosing a cut: the cost of reading a float of A, and of packing one of B, in
       multiply-adds. */
    A_COST = 4,
    B_COST = 12,
    /* And of a float of A whose row of C is split between threads. Its line must reach both, and
       each one's hardware prefetcher takes lines of C from the other. */
    SHARING_COST = 32,
};

size_t worthwhile_threads(const struct job *job) {
    enum { SMALLEST_TASK = 1 << 16 }; /* multiply-adds */
    return min_size(job->threads, job->rows * job->cols * depth_of(job) / SMALLEST_TASK);
}

/* A transposed A is packed again for each block of B, so its blocks are shallower, and wider. */
static size_t count_passes(const struct job *job) {
    size_t most = job->call->options.transpose_a ? BLOCK_DEPTH * 2 / 3 : BLOCK_DEPTH;
    return max_size(divide_up(depth_of(job), most), 1);
}

/* The values in a block of B. That block when packed, and the next as floats, take three quarters
 * of the cache. Beside a transposed A, a wide block is worth spilling from a small cache. */
static size_t block_size(const struct job *job, const struct product_method *method) {
    enum { SMALLEST_BY_PACKED_A = 768 << 10 };
    size_t bytes =
        max_size(tuning.cache_bytes, job->call->options.transpose_a ? SMALLEST_BY_PACKED_A : 0);
    return bytes / 4 * 3 / (sizeof(float) / method->values_per_word + sizeof(float));
}

/* How many panels of B, each TILE_COLS wide, fit in one packed block. */
static size_t most_panels(const struct job *job, const struct product_method *method) {
    size_t depth = round_up(divide_up(depth_of(job), count_passes(job)), SUM_LANES);
    size_t cols = min_size(block_size(job, method) / max_size(depth, 1), MOST_BLOCK_COLS);
    return max_size(cols / TILE_COLS, 1);
}

/* Takes the grid of `down` by `across` tasks if it should end before the best so far. */
static void try_cut(struct job *job, size_t down, size_t across, size_t *best) {
    size_t tiles = divide_up(job->rows, TILE_ROWS), threads = worthwhile_threads(job);
    down = min_size(down, tiles);
    size_t rows = divide_up(tiles, down) * TILE_ROWS;
    size_t cols = divide_up(divide_up(job->cols, TILE_COLS), across) * TILE_COLS;
    bool splits_rows = across > 1 && down % threads != 0;
    size_t cost =
        divide_up(across * down, threads) * (rows * cols + A_COST * rows + B_COST * cols) +
        (splits_rows ? SHARING_COST * rows : 0);
    if (cost < *best) {
        *best = cost;
        job->row_parts = down;
        job->col_parts = across;
    }
}

void cut_blocked_product(struct job *job, const struct product_method *method) {
    size_t panels = divide_up(job->cols, TILE_COLS), threads = worthwhile_threads(job);
    size_t fewest_cols = divide_up(panels, most_panels(job, method));
    size_t fewest_rows = divide_up(job->rows, BLOCK_ROWS), best = SIZE_MAX;
    job->row_parts = fewest_rows;
    job->col_parts = fewest_cols;
    if (!threads)
        return;
    try_cut(job, round_up(fewest_rows, threads), fewest_cols, &best);
    for (size_t across = fewest_cols; across < fewest_cols + threads && across <= panels;
         across++) {
        size_t rounds = divide_up(across * fewest_rows, threads);
        for (size_t extra = 0; extra < 3; extra++)
            try_cut(job, (rounds + extra) * threads / across, across, &best);
    }
}

/* One block of C, over the part [start, end) of the depth. */
struct pass {
    struct ginc_block block;
    size_t start, end;
};

static struct pass find_pass(const struct job *job, size_t task, size_t index) {
    size_t depth = depth_of(job), passes = count_passes(job);
    return (struct pass){.block = task_block(job, task, TILE_ROWS, TILE_COLS),
                         .start = part_start(depth, SUM_LANES, passes, index),
                         .end = part_start(depth, SUM_LANES, passes, index + 1)};
}

INLINE struct ginc_block block_of(size_t top, size_t bottom, size_t left, size_t right) {
    return (struct ginc_block){.top = top, .bottom = bottom, .left = left, .right = right};
}

/* The part of A that so many rows of C, from `top` on, read in this pass. */
static struct patch patch_of_a(const struct job *job, struct pass pass, size_t top, size_t rows) {
    size_t bottom = min_size(top + rows, pass.block.bottom);
    return patch_of(job->operands[A], job->call->options.transpose_a
                                          ? block_of(pass.start, pass.end, top, bottom)
                                          : block_of(top, bottom, pass.start, pass.end));
}

static struct patch patch_of_b(const struct job *job, struct pass pass) {
    size_t left = pass.block.left, right = pass.block.right;
    return patch_of(job->operands[B], job->call->options.transpose_b
                                          ? block_of(left, right, pass.start, pass.end)
                                          : block_of(pass.start, pass.end, left, right));
}

INLINE void copy_eight(float *to, const float *from) {
    typedef float eight __attribute__((vector_size(32), aligned(4), may_alias));
    *(eight *)to = *(const eight *)from;
}

/* It copies eight floats where six are wanted, since that is one instruction; the next row's copy
 * overwrites the extra two. */
INLINE void pack_strip(float *panels, struct patch a, size_t cols) {
    for (size_t i = 0; i < a.rows; i++) {
        fetch_row(
            (struct patch){.first = a.first, .rows = a.rows, .cols = cols, .stride = a.stride},
            i + ROWS_AHEAD);
        UNROLL for (size_t j = 0; j < cols; j += TILE_ROWS) {
            copy_eight(panels + j / TILE_ROWS * A_PANEL + i * TILE_ROWS,
                       a.first + i * a.stride + j);
        }
    }
}

/* A whole strip gets a copy of the loop with a constant width, which unrolls. */
void pack_transposed_a(float *panels, struct patch a, struct product *tile) {
    tile->a = panels;
    tile->a_row_stride = 1;
    tile->a_depth_stride = TILE_ROWS;
    if (a.cols == STRIP_ROWS)
        pack_strip(panels, a, STRIP_ROWS);
    else
        pack_strip(panels, a, a.cols);
}

static void look_ahead_to_epilogue(const struct job *job, struct lookahead *ahead,
                                   struct ginc_block block) {
    for (unsigned args = job->full_args; args; args &= args - 1) {
        int index = __builtin_ctz(args);
        struct view view = {.data = job->loop_args[index],
                            .rows = job->rows,
                            .cols = job->cols,
                            .dtype = job->narrow_args >> index & 1 ? GINC_BF16 : GINC_F32};
        look_ahead_to(ahead, patch_of(view, block));
    }
}

/* The columns of the block's B that its first row of tiles can pack. */
static size_t cols_packed_by_tiles(const struct job *job, const struct product_method *method,
                                   struct ginc_block block) {
    bool can_pack = method->multiply_and_pack && !job->call->options.transpose_b &&
                    job->operands[B].dtype == GINC_F32 && block.bottom - block.top >= TILE_ROWS;
    return can_pack ? (block.right - block.left) / TILE_COLS * TILE_COLS : 0;
}

/* Each row of tiles prefetches an equal share of what `next` reads. `next` is all zeros if this is
 * the thread's last pass. */
static void run_pass(const struct job *job, struct product_workspace *workspace,
                     const struct product_method *method, struct pass pass, struct pass next) {
    struct view c = job->operands[C];
    struct ginc_block block = pass.block;
    bool flips_a = job->call->options.transpose_a, is_last = pass.end == depth_of(job);
    struct pass packed_now = pass;
    packed_now.block.left += cols_packed_by_tiles(job, method, block);
    size_t skipped = packed_now.block.left - block.left;
    method->pack_b(job, workspace->b + skipped * (pass.end - pass.start),
                   patch_of_b(job, packed_now));
    struct product row = {
        .cols = block.right - block.left,
        .depth = divide_up(pass.end - pass.start, method->values_per_word),
        .b = workspace->b,
        .b_stride = TILE_COLS,
        .c_stride = c.cols,
        .adds = pass.start > 0 || job->adds,
    };
    struct patch next_b = next.end ? patch_of_b(job, next) : job->upcoming;
    size_t tiles_down = max_size((block.bottom - block.top) / TILE_ROWS, 1);
    size_t b_share = divide_up(next_b.rows, tiles_down);
    size_t strip_rows = flips_a ? STRIP_ROWS : TILE_ROWS;
    for (size_t strip = block.top; strip < block.bottom; strip += strip_rows) {
        size_t bottom = min_size(strip + strip_rows, block.bottom);
        struct patch next_a = bottom < block.bottom
                                  ? patch_of_a(job, pass, bottom, strip_rows)
                                  : patch_of_a(job, next, next.block.top, strip_rows);
        size_t a_share = divide_up(next_a.rows, strip_rows / TILE_ROWS);
        method->ready_a(job, workspace, patch_of_a(job, pass, strip, strip_rows), &row);
        const float *first_a = row.a;
        for (size_t top = strip; top < bottom; top += TILE_ROWS) {
            struct ginc_block done = {.top = top,
                                      .bottom = min_size(top + TILE_ROWS, bottom),
                                      .left = block.left,
                                      .right = block.right};
            struct ginc_block below = {.top = done.bottom,
                                       .bottom = min_size(done.bottom + TILE_ROWS, block.bottom),
                                       .left = block.left,
                                       .right = block.right};
            clear_lookahead(&workspace->ahead);
            if (is_last)
                look_ahead_to_epilogue(job, &workspace->ahead, done);
            look_ahead_to(&workspace->ahead, take_rows(&next_a, a_share));
            look_ahead_to(&workspace->ahead, patch_of(c, below));
            look_ahead_to(&workspace->ahead, take_rows(&next_b, b_share));
            row.rows = done.bottom - top;
            row.a = first_a + (top - strip) / TILE_ROWS * A_PANEL;
            row.c = row_of(c, top) + block.left;
            if (skipped && top == block.top)
                method->multiply_and_pack(&row, &workspace->ahead, patch_of_b(job, pass));
            else
                method->multiply(&row, &workspace->ahead);
            if (is_last)
                finish_block(job, done);
        }
    }
}

void run_blocked_product(const struct job *job, size_t task, struct product_workspace *workspace,
                         const struct product_method *method) {
    size_t passes = count_passes(job);
    bool is_last_task = ends_stretch(job->row_parts * job->col_parts, job->threads, task);
    workspace->ahead.count = 0;
    for (size_t i = 0; i < passes; i++)
        run_pass(job, workspace, method, find_pass(job, task, i),
                 i + 1 < passes ? find_pass(job, task, i + 1)
                 : is_last_task ? (struct pass){0}
                                : find_pass(job, task + 1, 0));
}

struct patch first_block_of_b(const struct job *job, size_t task) {
    return patch_of_b(job, find_pass(job, task, 0));
}

size_t product_workspace_bytes(const struct job *job, size_t max_length) {
    (void)job, (void)max_length;
    return sizeof(struct product_workspace);
}
