/* blocked_product.h: how ginc's products C [m, n] = A [m, k] B [k, n] go through the caches. The
 * depth is k.
 *
 * A task packs a block of B into panels that stay in the second-level cache, and runs the register
 * tile down A. If B is plain floats, the first row of tiles does that packing. Meanwhile the tile
 * prefetches what comes next: rows of A and C, the fused loop's inputs, and the next block of B. In
 * a thread's last task, that block belongs to the next product.
 */
#pragma once

#include "kernels/tile.h"
#include "kernels/tuning.h"

enum { C, A, B };

enum {
    BLOCK_DEPTH = LANES == 16 ? 768 : 384,
    /* Rows of a transposed A that are packed at a time: whole tiles, and whole cache lines. */
    STRIP_ROWS = 48,
    A_PANEL = BLOCK_DEPTH * TILE_ROWS + SUM_LANES, /* floats between packed tiles of A */
    ROWS_AHEAD = 8,                                /* how far ahead packing prefetches */
};

struct product_workspace {
    float a[STRIP_ROWS / TILE_ROWS * A_PANEL];
    float spare[STRIP_ROWS * BLOCK_DEPTH / 2]; /* for `ready_a` */
    float b[LARGEST_CACHE / 2 / sizeof(float)];
    struct lookahead ahead;
};

struct product_method {
    size_t values_per_word; /* how many steps of the depth are packed into 32 bits */
    /* Lays B out as panels of [words, TILE_COLS], one after another, with zeros past its edge. */
    void (*pack_b)(const struct job *job, float *panels, struct patch b);
    /* Sets `a` and its strides in `tile`. The patch is one tile's rows, or a strip of a transposed
     * A, whose later tiles must each lie A_PANEL further on. */
    void (*ready_a)(const struct job *job, struct product_workspace *workspace, struct patch a,
                    struct product *tile);
    void (*multiply)(const struct product *product, struct lookahead *ahead);
    /* May be NULL. It stands in for `pack_b` and the first `multiply`, if B is plain floats. */
    void (*multiply_and_pack)(const struct product *product, struct lookahead *ahead,
                              struct patch plain);
};

void cut_blocked_product(struct job *job, const struct product_method *method);
void run_blocked_product(const struct job *job, size_t task, struct product_workspace *workspace,
                         const struct product_method *method);
struct patch first_block_of_b(const struct job *job, size_t task);
size_t worthwhile_threads(const struct job *job); /* 0 for a very small product */
size_t product_workspace_bytes(const struct job *job, size_t max_length);

/* Lays a strip of a transposed A out as panels of [depth, TILE_ROWS], and points `tile` at the
 * first. */
void pack_transposed_a(float *panels, struct patch a, struct product *tile);

static inline size_t depth_of(const struct job *job) {
    return job->call->options.transpose_a ? job->operands[A].rows : job->operands[A].cols;
}
