/* ginc's matrix product: C [m, n] = A [m, k] B [k, n], where A and B may be stored transposed. It
 * sets C, unless the job `adds`. A product with a short side goes to a kernel of its own. */
#include "kernels/blocked_product.h"
#include "kernels/skinny_product.h"
#include "kernels/swapped_product.h"
#include "kernels/thin_product.h"
#include "kernels/unpacked_product.h"

/* So many rows of B, from `first` on, for the panels that are whole. */
INLINE void pack_rows(float *panels, struct patch b, size_t first, size_t rows,
                      enum ginc_dtype dtype) {
    for (size_t j = 0; j + TILE_COLS <= cols_of(b, dtype); j += TILE_COLS) {
        float *to = panels + j * b.rows + first * TILE_COLS;
        UNROLL for (size_t i = 0; i < rows; i++) {
            UNROLL for (size_t v = 0; v < TILE_COLS; v += LANES) {
                vec_store(to + i * TILE_COLS + v, load_from(b, first + i, j + v, dtype));
                if (v % LINE_FLOATS == 0)
                    fetch_from(b, first + i + rows, j + v, dtype);
            }
        }
    }
}

/* Panels often lie whole pages apart, so a row at a time would put every store in one cache set. */
INLINE void pack_plain_b(float *panels, struct patch b, enum ginc_dtype dtype) {
    enum { ROWS_AT_ONCE = 8 };
    size_t cols = cols_of(b, dtype), whole = cols / TILE_COLS * TILE_COLS, done = 0;
    for (; done + ROWS_AT_ONCE <= b.rows; done += ROWS_AT_ONCE)
        pack_rows(panels, b, done, ROWS_AT_ONCE, dtype);
    for (; done < b.rows; done++)
        pack_rows(panels, b, done, 1, dtype);
    for (size_t j = whole; j < cols; j += LANES)
        for (size_t i = 0; i < b.rows; i++)
            vec_store(
                panels + whole * b.rows + i * TILE_COLS + j - whole,
                vec_select(vec_first((ptrdiff_t)(cols - j)), load_from(b, i, j, dtype), (vec){0}));
}

INLINE void pack_transposed_b(float *panels, struct patch b, enum ginc_dtype dtype) {
    size_t depth = cols_of(b, dtype);
    for (size_t i = 0; i < b.rows; i += LANES) {
        float *to = panels + i / TILE_COLS * TILE_COLS * depth + i % TILE_COLS;
        for (size_t k = 0; k < depth; k += LANES) {
            vec square[LANES];
            UNROLL for (size_t r = 0; r < LANES; r++) {
                square[r] = i + r < b.rows ? load_from(b, i + r, k, dtype) : (vec){0};
                if (k % LINE_FLOATS == 0)
                    fetch_from(b, i + r + LANES, k, dtype);
            }
            vec_transpose(square);
            UNROLL for (size_t r = 0; r < LANES; r++) {
                if (k + r < depth)
                    vec_store(to + (k + r) * TILE_COLS, square[r]);
            }
        }
    }
}

INLINE void pack_b_as(float *panels, struct patch b, bool is_transposed, enum ginc_dtype dtype) {
    if (is_transposed)
        pack_transposed_b(panels, b, dtype);
    else
        pack_plain_b(panels, b, dtype);
}

/* A 16-bit B is widened here, so the tile and its bits are the same. */
static void pack_b(const struct job *job, float *panels, struct patch b) {
    bool is_transposed = job->call->options.transpose_b;
    if (job->operands[B].dtype == GINC_BF16)
        pack_b_as(panels, b, is_transposed, GINC_BF16);
    else if (job->operands[B].dtype == GINC_F16)
        pack_b_as(panels, b, is_transposed, GINC_F16);
    else
        pack_b_as(panels, b, is_transposed, GINC_F32);
}

static void ready_a(const struct job *job, struct product_workspace *workspace, struct patch a,
                    struct product *tile) {
    if (job->call->options.transpose_a) {
        pack_transposed_a(workspace->a, a, tile);
        return;
    }
    tile->a = a.first;
    tile->a_row_stride = a.stride;
    tile->a_depth_stride = 1;
}

static const struct product_method in_floats = {
    .values_per_word = 1,
    .pack_b = pack_b,
    .ready_a = ready_a,
    .multiply = multiply_panels,
    .multiply_and_pack = multiply_and_pack,
};

static void cut_blocked(struct job *job) {
    cut_blocked_product(job, &in_floats);
}

static void run_blocked(const struct job *job, size_t task, void *workspace) {
    run_blocked_product(job, task, workspace, &in_floats);
}

/* All of these give the same bits, so the choice is one of speed alone. */
static const struct ginc_kernel *kernel_for(const struct job *job) {
    static const struct ginc_kernel thin = {
        .cut = cut_thin_product, .run = run_thin_product, .first_read = first_thin_read};
    static const struct ginc_kernel skinny = {
        .cut = cut_skinny_product, .run = run_skinny_product, .first_read = first_skinny_read};
    static const struct ginc_kernel swapped = {
        .cut = cut_swapped_product, .run = run_swapped_product, .first_read = first_swapped_read};
    static const struct ginc_kernel unpacked = {.cut = cut_unpacked_product,
                                                .run = run_unpacked_product,
                                                .first_read = first_unpacked_read};
    static const struct ginc_kernel blocked = {
        .cut = cut_blocked, .run = run_blocked, .first_read = first_block_of_b};
    if (is_thin_product(job))
        return &thin;
    if (is_skinny_product(job))
        return &skinny;
    if (is_better_swapped(job))
        return &swapped;
    return is_better_unpacked(job) ? &unpacked : &blocked;
}

static void cut_product(struct job *job) {
    kernel_for(job)->cut(job);
}

static void run_product(const struct job *job, size_t task, void *workspace) {
    kernel_for(job)->run(job, task, workspace);
}

static struct patch first_b(const struct job *job, size_t task) {
    return kernel_for(job)->first_read(job, task);
}

const struct ginc_kernel ginc_matmul = {
    .name = "matmul",
    .result_count = 1,
    .cut = cut_product,
    .run = run_product,
    .workspace_bytes = product_workspace_bytes,
    .flops = product_flops,
    .first_read = first_b,
    .reads_narrow_b = true,
};
