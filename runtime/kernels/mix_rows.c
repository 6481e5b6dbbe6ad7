/* Mixes the rows of each example, where every example is [length, cols]. Both kernels set their
 * result, and are one matmul for each example e, in order.
 *
 *     mix_rows:       y[e] = matrix x[e], or matrix^T x[e] with `transpose_a`
 *     mix_rows_grad:  sum [length, length] = the sum over e of a[e] b[e]^T */
#include "kernels/kernel.h"

static struct view example_of(struct view tokens, size_t length, size_t example) {
    return view_rows(tokens, example * length, length);
}

static bool forward_phase(const struct job *job, size_t example, struct job *part,
                          struct ginc_call *call) {
    struct view y = job->operands[0], x = job->operands[1], matrix = job->operands[2];
    size_t length = matrix.rows;
    return example < x.rows / length &&
           use_product(job, part, call, job->call->options,
                       (struct job){.operands = {example_of(y, length, example), matrix,
                                                 example_of(x, length, example)}});
}

const struct ginc_kernel ginc_mix_rows = {
    .name = "mix_rows", .result_count = 1, .phase = forward_phase};

static bool backward_phase(const struct job *job, size_t example, struct job *part,
                           struct ginc_call *call) {
    struct view sum = job->operands[0], a = job->operands[1], b = job->operands[2];
    size_t length = sum.rows;
    if (a.rows == 0) /* with no examples, a product of depth 0 sets the sum to zeros */
        return example == 0 &&
               use_product(job, part, call, (struct ginc_options){.transpose_a = true},
                           (struct job){.operands = {sum,
                                                     {.data = a.data, .cols = length},
                                                     {.data = b.data, .cols = length}}});
    return example < a.rows / length &&
           use_product(job, part, call, (struct ginc_options){.transpose_b = true},
                       (struct job){.operands = {sum, example_of(a, length, example),
                                                 example_of(b, length, example)},
                                    .adds = example > 0});
}

const struct ginc_kernel ginc_mix_rows_grad = {
    .name = "mix_rows_grad", .result_count = 1, .phase = backward_phase};
