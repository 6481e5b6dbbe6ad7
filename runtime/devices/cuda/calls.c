/* The kernels that a GPU's program calls. Those that are made of products are here whole. */
#include "devices/cuda/kernels/launchers.h"
#include "devices/cuda/product.h"
#include "kernels/kernel.h"
#include "support/memory.h"

#include <stdlib.h>

static void multiply(const struct gpu_job *job, bool is_bias) {
    const struct gpu_view *at = job->operands;
    gpu_multiply(job->queue, (struct gpu_product){at[0], at[1], at[2], job->options.transpose_a,
                                                  job->options.transpose_b, at[3], is_bias});
}

static void launch_matmul(const struct gpu_job *job) {
    multiply(job, false);
}

static void launch_matmul_bias(const struct gpu_job *job) {
    multiply(job, true);
}

static void launch_column_sums(const struct gpu_job *job) {
    launch_sum_rows(job->queue, job->operands[0], job->operands[1], false);
}

static void launch_mix_rows(const struct gpu_job *job) {
    struct gpu_view y = job->operands[0], x = job->operands[1], matrix = job->operands[2];
    size_t length = matrix.rows;
    if (x.rows)
        gpu_multiply(job->queue,
                     (struct gpu_product){gpu_rows(y, 0, length), matrix, gpu_rows(x, 0, length),
                                          job->options.transpose_a, .repeats = x.rows / length});
}

static void launch_mix_rows_grad(const struct gpu_job *job) {
    struct gpu_view sum = job->operands[0], a = job->operands[1], b = job->operands[2];
    launch_fill(job->queue, sum, (struct gpu_view){0});
    for (size_t top = 0; top < a.rows; top += sum.rows)
        gpu_multiply(job->queue,
                     (struct gpu_product){sum, gpu_rows(a, top, sum.rows),
                                          gpu_rows(b, top, sum.rows), false, true, .addend = sum});
}

enum { X, LABELS, MATRIX, BIAS };

/* Tensor cores run at full speed only on sizes that are multiples of 16 bytes, which few
 * vocabularies are. So each product takes the words in two parts: most, and the odd ones left. */
enum { WORD_PARTS = 2, WORD_UNIT = 64 };

struct words {
    size_t first, count;
    struct gpu_view logits;
};

static struct words part_of_words(struct gpu_view logits, size_t part) {
    size_t most = logits.cols / WORD_UNIT * WORD_UNIT;
    struct words words = {part ? most : 0, part ? logits.cols - most : most, logits};
    words.logits.cols = words.count;
    if (logits.data)
        words.logits.data = (char *)logits.data + words.first * ginc_dtype_bytes(logits.dtype);
    return words;
}

/* Fills the room with the logits of as many rows from `first` on as fit. */
static struct word_scores find_logits(const struct gpu_job *job, const struct gpu_view *inputs,
                                      struct gpu_view room, struct gpu_view losses, size_t first) {
    size_t rows = min_size(room.rows, inputs[X].rows - first);
    struct gpu_view logits = {room.data, rows, inputs[MATRIX].rows, room.stride, room.dtype};
    for (size_t part = 0; part < WORD_PARTS; part++) {
        struct words words = part_of_words(logits, part);
        gpu_multiply(job->queue,
                     (struct gpu_product){words.logits, gpu_rows(inputs[X], first, rows),
                                          gpu_rows(inputs[MATRIX], words.first, words.count),
                                          .transpose_b = true});
    }
    return (struct word_scores){logits, inputs[BIAS].data,
                                gpu_rows(inputs[LABELS], first, rows).data,
                                .losses = gpu_rows(losses, first, rows).data};
}

static void launch_vocabulary_loss(const struct gpu_job *job) {
    enum { LOSSES, GUESSES, ROOM };
    const struct gpu_view *results = job->operands, *inputs = results + ROOM + 1;
    for (size_t first = 0; first < inputs[X].rows; first += results[ROOM].rows) {
        struct word_scores scores = find_logits(job, inputs, results[ROOM], results[LOSSES], first);
        scores.guesses = gpu_rows(results[GUESSES], first, scores.logits.rows).data;
        launch_word_scores(job->queue, scores);
    }
}

/* There is always one chunk, so that an empty batch zeroes the gradients. */
static void launch_vocabulary_loss_grad(const struct gpu_job *job) {
    enum { DX, DMATRIX, DBIAS, LOSSES, ROOM, DY };
    const struct gpu_view *results = job->operands, *inputs = results + DY + 1;
    for (size_t first = 0; first == 0 || first < inputs[X].rows; first += results[ROOM].rows) {
        struct word_scores scores = find_logits(job, inputs, results[ROOM], results[LOSSES], first);
        size_t rows = scores.logits.rows;
        scores.dy = gpu_rows(results[DY], first, rows).data;
        launch_word_scores(job->queue, scores);
        launch_sum_rows(job->queue, results[DBIAS], scores.logits, first > 0);
        for (size_t part = 0; part < WORD_PARTS; part++) {
            struct words words = part_of_words(scores.logits, part);
            struct gpu_view dx = gpu_rows(results[DX], first, rows), none = {0};
            struct gpu_view matrix = gpu_rows(inputs[MATRIX], words.first, words.count);
            gpu_multiply(job->queue, (struct gpu_product){dx, words.logits, matrix,
                                                          .addend = part ? dx : none});
            if (job->options.skips_matrix_grad)
                continue;
            struct gpu_view dmatrix = gpu_rows(results[DMATRIX], words.first, words.count);
            gpu_multiply(job->queue, (struct gpu_product){dmatrix, words.logits,
                                                          gpu_rows(inputs[X], first, rows), true,
                                                          .addend = first ? dmatrix : none});
        }
    }
}

/* It runs once, and in float64, so the host works it out. */
static void launch_hermite_basis(const struct gpu_job *job) {
    struct gpu_view basis = job->operands[0];
    if (!gpu_is_running(job->queue))
        return;
    float *values = allocate(basis.rows * basis.cols, sizeof(float));
    struct job on_host = {.operands = {{values, basis.rows, basis.cols}}, .cols = basis.cols};
    void *workspace = allocate(ginc_hermite_basis.workspace_bytes(&on_host, 0), 1);
    for (size_t row = 0; row < basis.rows; row++)
        ginc_hermite_basis.run(&on_host, row, workspace);
    (void)(CUDA(job->queue, cudaMemcpyAsync, basis.data, values,
                basis.rows * basis.cols * sizeof(float), cudaMemcpyHostToDevice,
                job->queue->stream) &&
           CUDA(job->queue, cudaStreamSynchronize, job->queue->stream));
    free(workspace);
    free(values);
}

#define KERNEL(op, results, launcher, ...)                                                         \
    const struct ginc_kernel ginc_gpu_##op = {#op, results, .launch = launcher, __VA_ARGS__}

KERNEL(map, 0, NULL);
KERNEL(matmul, 1, launch_matmul, .flops = product_flops);
KERNEL(matmul_bias, 1, launch_matmul_bias, .flops = product_flops);
KERNEL(matmul_add, 1, launch_matmul, .flops = product_flops);
KERNEL(gather, 1, launch_gather);
KERNEL(scatter, 1, launch_scatter);
KERNEL(sum_rows, 1, launch_column_sums);
KERNEL(layer_norm, 2, launch_layer_norm);
KERNEL(layer_norm_grad, 1, launch_layer_norm_grad);
KERNEL(layer_norm_scale_grad, 1, launch_layer_norm_scale_grad);
KERNEL(attention, 1, launch_attention);
KERNEL(attention_grad, 3, launch_attention_grad);
KERNEL(cross_entropy, 2, launch_cross_entropy);
KERNEL(row_max, 1, launch_row_max);
KERNEL(span_loss, 2, launch_span_loss);
KERNEL(vocabulary_loss, 3, launch_vocabulary_loss, .ends_with_workspace = true);
KERNEL(vocabulary_loss_grad, 5, launch_vocabulary_loss_grad, .ends_with_workspace = true);
KERNEL(shift_columns, 1, launch_shift_columns);
KERNEL(row_squares, 2, launch_row_squares);
KERNEL(rotate, 1, launch_rotate);
KERNEL(mix_rows, 1, launch_mix_rows);
KERNEL(mix_rows_grad, 1, launch_mix_rows_grad);
KERNEL(fourier, 1, launch_fourier);
KERNEL(hermite_basis, 1, launch_hermite_basis);
