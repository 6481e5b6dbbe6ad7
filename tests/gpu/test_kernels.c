/* Every GPU kernel against the float64 reference that the CPU's are held to, in each type that it
 * takes. It is linked once with the emulator, and once with CUDA. */
#include "../unit/samples.h"
#include "devices/cuda/queue.h"
#include "kernels/kernel.h"
#include "passes/passes.h"
#include "support/text.h"

#include "../unit/unit.h" /* last, since cmocka's `fail` is a macro */

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SKIPPED = 77, WORKSPACE_ROWS = 29, MEMORY_BYTES = 24 << 20, MARGIN = GPU_ALIGNMENT };

static const struct ginc_kernel *const kernels[] = {
    &ginc_gpu_matmul,
    &ginc_gpu_gather,
    &ginc_gpu_scatter,
    &ginc_gpu_sum_rows,
    &ginc_gpu_layer_norm,
    &ginc_gpu_layer_norm_grad,
    &ginc_gpu_layer_norm_scale_grad,
    &ginc_gpu_general_attention,
    &ginc_gpu_general_attention_grad,
    &ginc_gpu_cross_entropy,
    &ginc_gpu_row_max,
    &ginc_gpu_span_loss,
    &ginc_gpu_vocabulary_loss,
    &ginc_gpu_vocabulary_loss_grad,
    &ginc_gpu_row_squares,
    &ginc_gpu_shift_columns,
    &ginc_gpu_rotate,
    &ginc_gpu_mix_rows,
    &ginc_gpu_mix_rows_grad,
    &ginc_gpu_fourier,
};

static struct gpu_queue queue;
/* A job's tensors are laid out in `image`, which goes to `memory` and comes back. */
static char *memory, image[MEMORY_BYTES], first_result[MEMORY_BYTES];
static size_t used;

static uint16_t narrow(float x, enum ginc_dtype dtype) {
    uint32_t bits;
    x = dtype == GINC_F16 ? x * 0x1p-112f : x; /* which moves the exponent's bias */
    memcpy(&bits, &x, sizeof bits);
    return dtype == GINC_BF16
               ? (uint16_t)((bits + 0x8000) >> 16)
               : (uint16_t)((bits >> 16 & 0x8000) | ((bits + 0x1000) >> 13 & 0x7FFF));
}

static double value_at(struct gpu_view view, size_t i) {
    const char *place = image + ((char *)view.data - memory) + i * ginc_dtype_bytes(view.dtype);
    uint32_t bits = 0;
    float x;
    memcpy(&bits, place, ginc_dtype_bytes(view.dtype));
    if (view.dtype == GINC_F16 && (bits & 0x7C00) == 0x7C00)
        return NAN;
    bits = view.dtype == GINC_BF16  ? bits << 16
           : view.dtype == GINC_F16 ? (bits & 0x8000) << 16 | (bits & 0x7FFF) << 13
                                    : bits;
    memcpy(&x, &bits, sizeof x);
    return view.dtype == GINC_F16 ? x * 0x1p112 : x;
}

/* Without values, it starts as NaN, as does a margin after it. */
static struct gpu_view place(const double *values, size_t rows, size_t cols,
                             enum ginc_dtype dtype) {
    struct gpu_view view = {memory + used, rows, cols, cols, dtype};
    size_t bytes = round_up(rows * cols * ginc_dtype_bytes(dtype) + MARGIN, GPU_ALIGNMENT);
    CHECK(used + bytes <= MEMORY_BYTES, "the sample is too large");
    void *start = memset(image + used, 0xFF, bytes);
    for (size_t i = 0; values && i < rows * cols; i++) {
        if (dtype == GINC_F32)
            ((float *)start)[i] = (float)values[i];
        else if (dtype == GINC_I32)
            ((uint32_t *)start)[i] = (uint32_t)values[i];
        else
            ((uint16_t *)start)[i] = narrow((float)values[i], dtype);
    }
    used += bytes;
    return view;
}

/* Plans it, with no more workspace than it asks for, and runs it twice. */
static void run(const struct ginc_kernel *kernel, const struct gpu_job *job) {
    queue.workspace_bytes = 0;
    queue.is_planning = true;
    kernel->launch(job);
    queue.is_planning = false;
    struct gpu_view workspace = place(NULL, 1, queue.workspace_bytes / 4, GINC_F32);
    queue.workspace = workspace.data;
    char *const destinations[] = {first_result, image};
    for (size_t turn = 0; turn < 2; turn++) {
        (void)CUDA(&queue, cudaMemcpyAsync, memory, image, used, cudaMemcpyHostToDevice,
                   queue.stream);
        kernel->launch(job);
        (void)CUDA(&queue, cudaMemcpyAsync, destinations[turn], memory, used,
                   cudaMemcpyDeviceToHost, queue.stream);
        CHECK(CUDA(&queue, cudaStreamSynchronize, queue.stream), "%s", queue.error.text);
    }
    CHECK(!memcmp(image, first_result, used), "%s gives other bits the second time", kernel->name);
    CHECK(isnan(value_at(workspace, workspace.cols)), "%s wrote past its workspace", kernel->name);
}

/* The tolerance is a share of the largest value. */
static void check_close(const char *name, struct gpu_view found, struct matrix wanted,
                        enum ginc_dtype dtype) {
    size_t count = wanted.rows * wanted.cols;
    double largest = 1, tolerance = dtype == GINC_BF16 ? 2e-2 : dtype == GINC_F16 ? 3e-3 : 1e-5;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, fabs(wanted.at[i]));
    for (size_t i = 0; i < count; i++)
        CHECK(fabs(value_at(found, i) - wanted.at[i]) <= tolerance * largest,
              "%s in type %d, [%zu, %zu]: element %zu is %g, not %g", name, dtype, wanted.rows,
              wanted.cols, i, value_at(found, i), wanted.at[i]);
    for (size_t i = count; i < count + MARGIN / 4; i++)
        CHECK(isnan(value_at(found, i)), "%s wrote past its result", name);
}

static const struct node *result_of(const struct node *node, size_t i) {
    return i ? node->results[i - 1] : node;
}

static struct gpu_job make_job(const struct ginc_kernel *kernel, const struct node *node,
                               const struct matrix *values, enum ginc_dtype dtype) {
    struct gpu_job job = {&queue, node->options};
    size_t count = used = 0;
    for (; count < kernel->result_count; count++) {
        struct matrix m = values[result_of(node, count)->id];
        job.operands[count] =
            result_of(node, count) == workspace_of(node)
                ? place(NULL, WORKSPACE_ROWS, m.cols + 3, dtype)
                : place(NULL, m.rows, m.cols, node->op->gives_narrow ? dtype : GINC_F32);
    }
    for (size_t i = 0; i < MAX_INPUTS && node->in[i]; i++) {
        struct matrix m = values[node->in[i]->id];
        bool is_narrow = node->op->takes_either || (node->op->narrow_inputs >> i & 1);
        job.operands[count++] = place(m.at, m.rows, m.cols, is_narrow ? dtype : node->in[i]->dtype);
    }
    return job;
}

/* As a product's last operand, x or its first row. */
static void check_addend(const struct node *node, const struct matrix *values, bool is_bias,
                         enum ginc_dtype dtype) {
    const struct ginc_kernel *kernel = is_bias ? &ginc_gpu_matmul_bias : &ginc_gpu_matmul_add;
    struct gpu_job job = make_job(kernel, node, values, dtype);
    struct matrix x = values[node->id], sum = x;
    if (x.rows == 0)
        return;
    job.operands[0] = place(NULL, x.rows, x.cols, is_bias ? dtype : GINC_F32);
    job.operands[3] = place(x.at, is_bias ? 1 : x.rows, x.cols, job.operands[0].dtype);
    sum.at = calloc(x.rows * x.cols, sizeof(double));
    for (size_t i = 0; i < x.rows * x.cols; i++)
        sum.at[i] = x.at[i] + x.at[is_bias ? i % x.cols : i];
    run(kernel, &job);
    check_close(kernel->name, job.operands[0], sum, dtype);
    free(sum.at);
}

static struct gpu_job make_sample_job(const struct sample *s, const struct ginc_kernel *kernel,
                                      const struct node *node, const struct matrix *values,
                                      enum ginc_dtype dtype) {
    struct gpu_job job = make_job(kernel, node, values, dtype);
    job.examples = s->world.examples;
    job.longest = min_size(s->largest, LONGEST_EXAMPLE);
    return job;
}

/* Release 0.1's attention is given no scale, and must take the usual one. */
static void check_released(const struct sample *s, const struct ginc_kernel *released,
                           const struct ginc_kernel *general, const struct node *node,
                           const struct matrix *values, enum ginc_dtype dtype) {
    static char wanted[MEMORY_BYTES];
    size_t head_size = node->shape.cols / node->options.heads;
    struct gpu_job job = make_sample_job(s, general, node, values, dtype);
    job.options.scale = 1 / sqrtf((float)head_size);
    run(general, &job);
    memcpy(wanted, image, used);
    job = make_sample_job(s, released, node, values, dtype);
    job.options.scale = 0;
    run(released, &job);
    CHECK(!memcmp(image, wanted, used), "the released %s gives other bits", released->name);
}

static void check_node(const struct sample *s, const struct node *node, const struct matrix *values,
                       enum ginc_dtype dtype) {
    size_t k = 0;
    while (k < COUNT_OF(kernels) && !equal(kernels[k]->name, kernel_name(node->op)))
        k++;
    CHECK(k < COUNT_OF(kernels), "%s is not listed", node->op->name);
    struct gpu_job job = make_sample_job(s, kernels[k], node, values, dtype);
    run(kernels[k], &job);
    for (size_t i = 0; i + kernels[k]->ends_with_workspace < kernels[k]->result_count; i++)
        if (dtype == GINC_F32 || !ends_with(result_of(node, i)->name, "guesses")) /* ranks swap */
            check_close(kernels[k]->name, job.operands[i], values[result_of(node, i)->id], dtype);
    for (int is_bias = 0; is_bias < 2 && node->op == &op_matmul; is_bias++)
        check_addend(node, values, is_bias, dtype);
    if (s->largest >= 100) /* the small samples are enough, and the emulator is slow */
        return;
    if (kernels[k] == &ginc_gpu_general_attention)
        check_released(s, &ginc_gpu_attention, kernels[k], node, values, dtype);
    if (kernels[k] == &ginc_gpu_general_attention_grad)
        check_released(s, &ginc_gpu_attention_grad, kernels[k], node, values, dtype);
}

/* So that the 16-bit types hold the inputs exactly. */
static void coarsen_leaves(struct sample *s) {
    const struct graph *g = s->world.graph;
    for (size_t id = 0; id < g->nodes.count; id++) {
        const struct node *node = g->nodes.items[id];
        if (node->op->kind != OP_LEAF || node->home->place != GINC_WEIGHTS)
            continue;
        const struct matrix *m = map_get(&s->world.leaves, node->home->name);
        for (size_t i = 0; i < m->rows * m->cols; i++)
            m->at[i] = round(m->at[i] * 64) / 64;
    }
}

static void check_sample(const struct sample *s, enum ginc_dtype dtype) {
    const struct graph *g = s->world.graph;
    const struct matrix *values = evaluate_reference(&s->world);
    for (size_t id = 0; id < g->nodes.count; id++) {
        const struct node *node = g->nodes.items[id];
        if (dtype == GINC_F32 ? node->op->kind == OP_KERNEL
                              : node->op->narrow_inputs || node->op->takes_either)
            check_node(s, node, values, dtype);
    }
}

static void check_samples(size_t rounds, size_t largest, size_t examples) {
    for (size_t turn = 0; turn < rounds * sample_count; turn++) {
        struct arena *arena = arena_create();
        struct sample *s =
            sample_create(arena, turn % sample_count, turn + largest, largest, examples);
        differentiate(s->world.graph, &(struct seed){s->y, s->dy}, 1);
        if (s->y->op->kind == OP_KERNEL || largest < 100)
            check_sample(s, GINC_F32);
        coarsen_leaves(s);
        if (s->y->op->kind == OP_KERNEL)
            check_sample(s, (turn + largest) % 2 ? GINC_BF16 : GINC_F16);
        arena_destroy(arena);
    }
}

TEST(kernels_match_the_reference_at_the_edges_of_tiles) {
    check_samples(4, 35, 3);
}

TEST(kernels_match_the_reference_across_blocks) {
    check_samples(1, 400, 2);
}

TEST(kernels_match_the_reference_on_many_examples) {
    check_samples(1, 15, 50);
}

TEST(kernels_take_an_empty_batch) {
    check_samples(1, 20, 0);
}

int main(void) {
    size_t gpus;
    if (!count_gpus(&gpus, &queue.error)) {
        say("skipped: %s", queue.error.text);
        return SKIPPED;
    }
    if (!gpu_queue_open(&queue, 0) || !CUDA(&queue, cudaMalloc, (void **)&memory, MEMORY_BYTES) ||
        !CUDA(&queue, cudaMalloc, &queue.blas_workspace, BLAS_WORKSPACE_BYTES)) {
        say("%s", queue.error.text);
        return EXIT_FAILURE;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_match_the_reference_at_the_edges_of_tiles),
        cmocka_unit_test(kernels_match_the_reference_across_blocks),
        cmocka_unit_test(kernels_match_the_reference_on_many_examples),
        cmocka_unit_test(kernels_take_an_empty_batch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
