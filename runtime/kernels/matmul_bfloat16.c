/* C [m, n] = A [m, k] B [k, n], with A and B rounded to bfloat16, and sums in float32. Either may
 * be stored transposed, or in 16 bits. It sets C, unless the job `adds`.
 *
 * Both are packed as pairs, with step 2i of the depth in the high half of word i. So the sums have
 * the order of ginc_matmul's, and its bits on the rounded operands. */
#include "kernels/bfloat16.h"
#include "kernels/blocked_product.h"

enum { PACKED_ROW = BLOCK_DEPTH / 2 + 2 * SUM_LANES }; /* words between the rows of a plain A */

INLINE vec pair_up(vec_bits first, vec_bits second) {
    return (vec)(first | second >> 16);
}

/* For a patch whose rows are the depth: the pairs of rows i and i + 1, from column j on. */
INLINE vec pair_rows(struct patch from, size_t i, size_t j, enum ginc_dtype dtype) {
    return pair_up(load_rounded(from, i, j, dtype),
                   i + 1 < from.rows ? load_rounded(from, i + 1, j, dtype) : (vec_bits){0});
}

INLINE void pack_plain_b(float *panels, struct patch b, enum ginc_dtype dtype) {
    size_t cols = cols_of(b, dtype), words = divide_up(b.rows, 2);
    for (size_t i = 0; i < b.rows; i += 2) {
        fetch_row(b, i + ROWS_AHEAD);
        fetch_row(b, i + ROWS_AHEAD + 1);
        for (size_t j = 0; j < cols; j += LANES) {
            vec pairs = pair_rows(b, i, j, dtype);
            if (cols - j < LANES)
                pairs = vec_select(vec_first((ptrdiff_t)(cols - j)), pairs, (vec){0});
            vec_store(panels + (j / TILE_COLS * words + i / 2) * TILE_COLS + j % TILE_COLS, pairs);
        }
    }
}

INLINE void pack_transposed_b(float *panels, struct patch b, enum ginc_dtype dtype) {
    size_t depth = cols_of(b, dtype), words = divide_up(depth, 2);
    for (size_t i = 0; i < b.rows; i += LANES) {
        float *to = panels + i / TILE_COLS * TILE_COLS * words + i % TILE_COLS;
        for (size_t next = i + LANES; next < i + 2 * (size_t)LANES; next++)
            fetch_row(b, next);
        for (size_t k = 0; k < depth; k += LANES) {
            vec square[LANES];
            UNROLL for (size_t r = 0; r < LANES; r++) {
                square[r] = i + r < b.rows ? (vec)load_rounded(b, i + r, k, dtype) : (vec){0};
            }
            vec_transpose(square);
            UNROLL for (size_t r = 0; r < LANES; r += 2) {
                vec second = k + r + 1 < depth ? square[r + 1] : (vec){0};
                if (k + r < depth)
                    vec_store(to + (k + r) / 2 * TILE_COLS,
                              pair_up((vec_bits)square[r], (vec_bits)second));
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

static void pack_b(const struct job *job, float *panels, struct patch b) {
    bool is_transposed = job->call->options.transpose_b;
    if (job->operands[B].dtype == GINC_BF16)
        pack_b_as(panels, b, is_transposed, GINC_BF16);
    else if (job->operands[B].dtype == GINC_F16)
        pack_b_as(panels, b, is_transposed, GINC_F16);
    else
        pack_b_as(panels, b, is_transposed, GINC_F32);
}

/* A row of bfloat16s has its pairs already, but with the first of each in the low half. */
static void swap_halves(float *to, struct patch a, size_t row) {
    typedef int16_t halves __attribute__((vector_size(sizeof(vec))));
    for (size_t k = 0; k < a.cols; k += LANES) {
        halves x = (halves)vec_load(a.first + row * a.stride + k);
        vec_bits kept = (vec_bits)(x & ((x & 0x7FFF) >= SMALLEST_OPERAND >> 16));
        vec_store(to + k, (vec)(kept << 16 | kept >> 16));
    }
}

static void pair_floats(float *to, struct patch a, size_t row) {
    typedef uint64_t neighbours __attribute__((vector_size(sizeof(vec))));
    typedef uint32_t words __attribute__((vector_size(sizeof(vec) / 2)));
    for (size_t k = 0; k < a.cols; k += LANES) {
        vec_bits x = load_rounded(a, row, k, GINC_F32);
        if (a.cols - k < LANES)
            x &= (vec_bits)vec_first((ptrdiff_t)(a.cols - k));
        words pairs = __builtin_convertvector((neighbours)x | (neighbours)x >> 48, words);
        memcpy(to + k / 2, &pairs, sizeof pairs);
    }
}

/* Sets `to` [words, STRIP_ROWS] to the pairs of a strip of a transposed A, and returns them. */
INLINE struct patch pair_strip(float *to, struct patch a, enum ginc_dtype dtype) {
    size_t cols = cols_of(a, dtype);
    for (size_t i = 0; i < a.rows; i += 2) {
        fetch_row(a, i + ROWS_AHEAD);
        fetch_row(a, i + ROWS_AHEAD + 1);
        for (size_t j = 0; j < cols; j += LANES)
            vec_store(to + i / 2 * STRIP_ROWS + j, pair_rows(a, i, j, dtype));
    }
    return (struct patch){to, .rows = divide_up(a.rows, 2), .cols = cols, .stride = STRIP_ROWS};
}

static void ready_a(const struct job *job, struct product_workspace *workspace, struct patch a,
                    struct product *tile) {
    bool is_narrow = job->operands[A].dtype == GINC_BF16;
    if (job->call->options.transpose_a) {
        pack_transposed_a(workspace->a,
                          is_narrow ? pair_strip(workspace->spare, a, GINC_BF16)
                                    : pair_strip(workspace->spare, a, GINC_F32),
                          tile);
        return;
    }
    for (size_t i = 0; i < a.rows; i++)
        (is_narrow ? swap_halves : pair_floats)(workspace->a + i * PACKED_ROW, a, i);
    tile->a = workspace->a;
    tile->a_row_stride = PACKED_ROW;
    tile->a_depth_stride = 1;
}

static const struct product_method in_pairs = {
    .values_per_word = 2,
    .pack_b = pack_b,
    .ready_a = ready_a,
    .multiply = multiply_pair_panels,
};

static void cut_product(struct job *job) {
    cut_blocked_product(job, &in_pairs);
}

static void run_product(const struct job *job, size_t task, void *workspace) {
    run_blocked_product(job, task, workspace, &in_pairs);
}

const struct ginc_kernel ginc_matmul_bfloat16 = {
    .name = "matmul_bfloat16",
    .result_count = 1,
    .cut = cut_product,
    .run = run_product,
    .workspace_bytes = product_workspace_bytes,
    .flops = product_flops,
    .first_read = first_block_of_b,
    .reads_narrow_b = true,
};
