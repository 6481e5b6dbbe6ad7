/* C [m, n] = A [m, k] B [k, n], for a plain A, a B of floats, and an n of at most LANES. It sets C,
 * unless the job `adds`. A task has a strip of rows. A is read once, in long runs that the CPU
 * prefetches by itself. */
#include "kernels/skinny_product.h"

#include "kernels/blocked_product.h"

enum { STEPS = 4096 }; /* of the depth, at a time */

bool is_skinny_product(const struct job *job) {
    return job->cols <= LANES && job->cols > 0 && job->rows >= SKINNY_ROWS && depth_of(job) > 0 &&
           !job->call->options.transpose_a && job->operands[B].dtype == GINC_F32;
}

void cut_skinny_product(struct job *job) {
    job->row_parts = min_size(max_size(worthwhile_threads(job), 1), job->rows / SKINNY_ROWS);
    job->col_parts = 1;
}

struct patch first_skinny_read(const struct job *job, size_t task) {
    (void)task;
    struct view b = job->operands[B];
    return patch_of(b, (struct ginc_block){.bottom = b.rows, .right = b.cols});
}

/* The first SKINNY_ROWS rows of the product. Any that it lacks repeat its last. */
static void multiply_skinny_tile(const struct product *product) {
    const float *a[SKINNY_ROWS], *b = product->b;
    vec sums[SKINNY_ROWS];
    ptrdiff_t cols = (ptrdiff_t)product->cols;
    UNROLL for (size_t i = 0; i < SKINNY_ROWS; i++) {
        size_t row = min_size(i, product->rows - 1);
        a[i] = product->a + row * product->a_row_stride;
        sums[i] = vec_load_some(product->c + row * product->c_stride, product->adds ? cols : 0);
    }
    size_t depth = product->depth, b_step = product->b_stride;
#pragma GCC unroll 4
    for (size_t k = 0; k < depth; k++, b += b_step) {
        vec across = vec_load(b);
        UNROLL for (size_t i = 0; i < SKINNY_ROWS; i++) {
            vec_accumulate(&sums[i], vec_splat(a[i][k]), across);
        }
    }
    UNROLL for (size_t i = 0; i < SKINNY_ROWS; i++) {
        if (i < product->rows)
            vec_store_some(product->c + i * product->c_stride, sums[i], cols);
    }
}

void run_skinny_product(const struct job *job, size_t task, void *workspace) {
    struct view a = job->operands[A], b = job->operands[B], c = job->operands[C];
    struct ginc_block strip = task_block(job, task, SKINNY_ROWS, LANES);
    float *packed = ((struct product_workspace *)workspace)->b;
    bool flips_b = job->call->options.transpose_b;
    for (size_t start = 0; start < a.cols; start += STEPS) {
        struct product tile = {.cols = job->cols,
                               .depth = min_size(STEPS, a.cols - start),
                               .a_row_stride = a.cols,
                               .b = flips_b ? packed : row_of(b, start),
                               .b_stride = flips_b ? LANES : b.cols,
                               .c_stride = c.cols,
                               .adds = start > 0 || job->adds};
        if (flips_b)
            transpose_block(packed, LANES, row_of(b, 0) + start, b.cols, tile.cols, tile.depth);
        for (size_t top = strip.top; top < strip.bottom; top += SKINNY_ROWS) {
            tile.rows = strip.bottom - top;
            tile.a = row_of(a, top) + start;
            tile.c = row_of(c, top);
            multiply_skinny_tile(&tile);
        }
    }
    finish_block(job, strip);
}
