/* C [m, n] = A [m, k] B [k, n] through oneDNN, with A and B rounded to bfloat16, and sums in
 * float32. Either may be stored transposed, or in 16 bits. It sets C, unless the job `adds`.
 *
 * oneDNN's bits may change with its own thread count, so it runs on one thread, on blocks that
 * depend on the sizes alone. It generates code for each new shape, so a block is copied, and filled
 * up with zeros to one of a few shapes. */
#include "kernels/bfloat16.h"

#include <dnnl.h>
#include <dnnl_debug.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { C, A, B };
/* Changing any of these may change the bits. UNIT is a row of one of AMX's tiles. */
enum { BLOCK = 256, BLOCK_DEPTH = 768, UNIT = 32 };

struct workspace {
    float c[BLOCK * BLOCK], a[BLOCK * BLOCK_DEPTH], b[BLOCK * BLOCK_DEPTH];
};

/* A matrix with no gaps. `rows` and `cols` are those of its memory. */
struct dense {
    void *data;
    size_t rows, cols;
    bool is_transposed;
    dnnl_data_type_t type;
};

static dnnl_engine_t engine;
/* oneDNN has bfloat16 only on some CPUs. The others get the rounded values as floats. */
static dnnl_data_type_t operand_type = dnnl_bf16;

static void check(dnnl_status_t status) {
    if (status == dnnl_success)
        return;
    fprintf(stderr, "error: oneDNN failed with %s; try Cpu.gemm = 'bfloat16'\n",
            dnnl_status2str(status));
    _Exit(EXIT_FAILURE);
}

/* oneDNN 3 made its descriptions opaque. */
#if DNNL_VERSION_MAJOR >= 3
#define SET_LAYOUT dnnl_memory_desc_create_with_tag
#define LAYOUT(x) (x)
#define FREE_LAYOUT(x) dnnl_memory_desc_destroy(x)

static dnnl_status_t plan_product(dnnl_primitive_desc_t *plan, dnnl_memory_desc_t *of) {
    return dnnl_matmul_primitive_desc_create(plan, engine, of[A], of[B], NULL, of[C], NULL);
}
#else
#define SET_LAYOUT dnnl_memory_desc_init_by_tag
#define LAYOUT(x) &(x)
#define FREE_LAYOUT(x) (void)(x)

static dnnl_status_t plan_product(dnnl_primitive_desc_t *plan, dnnl_memory_desc_t *of) {
    dnnl_matmul_desc_t product;
    check(dnnl_matmul_desc_init(&product, &of[A], &of[B], NULL, &of[C]));
    return dnnl_primitive_desc_create(plan, &product, NULL, engine, NULL);
}
#endif

static void execute(dnnl_primitive_desc_t plan, dnnl_exec_arg_t *args) {
    dnnl_primitive_t product; /* oneDNN keeps those that it has made in a cache */
    dnnl_stream_t stream;
    check(dnnl_primitive_create(&product, plan));
    check(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));
    check(dnnl_primitive_execute(product, stream, 3, args));
    check(dnnl_stream_wait(stream));
    dnnl_stream_destroy(stream);
    dnnl_primitive_destroy(product);
    dnnl_primitive_desc_destroy(plan);
}

/* Sets matrix C to the product of A and B. */
static dnnl_status_t multiply(const struct dense *matrices) {
    dnnl_memory_desc_t layouts[3];
    dnnl_exec_arg_t args[3] = {
        [C] = {DNNL_ARG_DST}, [A] = {DNNL_ARG_SRC}, [B] = {DNNL_ARG_WEIGHTS}};
    for (size_t i = 0; i < 3; i++) {
        struct dense x = matrices[i];
        dnnl_dims_t sizes = {(dnnl_dim_t)(x.is_transposed ? x.cols : x.rows),
                             (dnnl_dim_t)(x.is_transposed ? x.rows : x.cols)};
        check(SET_LAYOUT(&layouts[i], 2, sizes, x.type, x.is_transposed ? dnnl_ba : dnnl_ab));
        check(dnnl_memory_create(&args[i].memory, LAYOUT(layouts[i]), engine, x.data));
    }
    omp_set_num_threads(1);
    dnnl_primitive_desc_t plan;
    dnnl_status_t status = plan_product(&plan, layouts);
    if (status == dnnl_success)
        execute(plan, args);
    for (size_t i = 0; i < 3; i++) {
        dnnl_memory_destroy(args[i].memory);
        FREE_LAYOUT(layouts[i]);
    }
    return status;
}

static void start_onednn(void) {
    static float zeros[3][UNIT * UNIT];
    check(dnnl_engine_create(&engine, dnnl_cpu, 0));
    struct dense trial[3];
    for (size_t i = 0; i < 3; i++)
        trial[i] = (struct dense){zeros[i], UNIT, UNIT, .type = i == C ? dnnl_f32 : dnnl_bf16};
    if (multiply(trial) == dnnl_unimplemented)
        operand_type = dnnl_f32;
}

INLINE void copy_rounded(struct dense to, struct patch from, enum ginc_dtype dtype) {
    typedef uint16_t halves __attribute__((vector_size(sizeof(vec) / 2)));
    size_t cols = cols_of(from, dtype);
    for (size_t i = 0; i < to.rows; i++) {
        fetch_row(from, i + 4);
        for (size_t j = 0; j < to.cols; j += LANES) {
            vec_bits x =
                i < from.rows && j < cols ? load_rounded(from, i, j, dtype) : (vec_bits){0};
            if (j + LANES > cols)
                x &= (vec_bits)vec_first((ptrdiff_t)cols - (ptrdiff_t)j);
            halves narrow = __builtin_convertvector(x >> 16, halves);
            if (to.type == dnnl_bf16)
                memcpy((uint16_t *)to.data + i * to.cols + j, &narrow, sizeof narrow);
            else
                vec_store((float *)to.data + i * to.cols + j, (vec)x);
        }
    }
}

/* `block` is of the matrix as the product sees it. */
static struct dense pack(void *to, struct view view, struct ginc_block block, bool is_transposed) {
    if (is_transposed)
        block = (struct ginc_block){block.left, block.right, block.top, block.bottom};
    struct dense packed = {to, round_up(block.bottom - block.top, UNIT),
                           round_up(block.right - block.left, UNIT), is_transposed, operand_type};
    if (view.dtype == GINC_BF16)
        copy_rounded(packed, patch_of(view, block), GINC_BF16);
    else if (view.dtype == GINC_F16)
        copy_rounded(packed, patch_of(view, block), GINC_F16);
    else
        copy_rounded(packed, patch_of(view, block), GINC_F32);
    return packed;
}

static void add_to_block(struct view c, struct ginc_block block, struct dense sums) {
    ptrdiff_t cols = (ptrdiff_t)(block.right - block.left);
    const float *from = sums.data;
    for (size_t i = block.top; i < block.bottom; i++, from += sums.cols) {
        float *to = row_of(c, i) + block.left;
        for (ptrdiff_t j = 0; j < cols; j += LANES)
            vec_store_some(to + j, vec_load_some(to + j, cols - j) + vec_load(from + j), cols - j);
    }
}

static void cut_fixed(struct job *job) {
    job->row_parts = divide_up(job->rows, BLOCK);
    job->col_parts = divide_up(job->cols, BLOCK);
}

static void run_block(const struct job *job, size_t task, void *memory) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_onednn);
    struct workspace *workspace = memory;
    struct ginc_options options = job->call->options;
    struct view c = job->operands[C], a = job->operands[A], b = job->operands[B];
    struct ginc_block block = task_block(job, task, UNIT, UNIT);
    size_t rows = block.bottom - block.top, cols = block.right - block.left;
    size_t depth = options.transpose_a ? a.rows : a.cols, passes = divide_up(depth, BLOCK_DEPTH);
    struct dense sums = {workspace->c, round_up(rows, UNIT), round_up(cols, UNIT),
                         .type = dnnl_f32};
    for (size_t i = 0; i < rows && !job->adds; i++)
        memset(row_of(c, block.top + i) + block.left, 0, cols * sizeof(float));
    for (size_t pass = 0; pass < passes; pass++) {
        size_t start = part_start(depth, UNIT, passes, pass);
        size_t end = part_start(depth, UNIT, passes, pass + 1);
        struct ginc_block of_a = {block.top, block.bottom, start, end};
        struct ginc_block of_b = {start, end, block.left, block.right};
        check(multiply((struct dense[]){[C] = sums,
                                        [A] = pack(workspace->a, a, of_a, options.transpose_a),
                                        [B] = pack(workspace->b, b, of_b, options.transpose_b)}));
        add_to_block(c, block, sums);
    }
    finish_block(job, block);
}

static size_t workspace_bytes(const struct job *job, size_t max_length) {
    (void)job, (void)max_length;
    return sizeof(struct workspace);
}

static void describe_onednn(char *text, size_t size) {
    const dnnl_version_t *version = dnnl_version();
    snprintf(text, size, "oneDNN %d.%d.%d, %s", version->major, version->minor, version->patch,
             dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa()));
}

const struct ginc_kernel ginc_matmul_onednn = {
    .name = "matmul_onednn",
    .result_count = 1,
    .cut = cut_fixed,
    .run = run_block,
    .workspace_bytes = workspace_bytes,
    .flops = product_flops,
    .reads_narrow_b = true,
    .describe_library = describe_onednn,
};
