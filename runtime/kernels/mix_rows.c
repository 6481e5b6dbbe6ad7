/* A square matrix times each example, where all have its length: one product after another. */
#include "kernels/kernel.h"

static struct view example_of(struct view tokens, size_t length, size_t example) {
    return (struct view){row_of(tokens, example * length), length, tokens.cols};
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

const struct ginc_kernel ginc_mix_rows = {"mix_rows", 1, .phase = forward_phase};

static bool backward_phase(const struct job *job, size_t example, struct job *part,
                           struct ginc_call *call) {
    struct view sum = job->operands[0], a = job->operands[1], b = job->operands[2];
    size_t length = sum.rows;
    if (a.rows == 0) /* a product over no rows zeroes the sum */
        return example == 0 &&
               use_product(
                   job, part, call, (struct ginc_options){.transpose_a = true},
                   (struct job){.operands = {sum, {a.data, 0, length}, {b.data, 0, length}}});
    return example < a.rows / length &&
           use_product(job, part, call, (struct ginc_options){.transpose_b = true},
                       (struct job){.operands = {sum, example_of(a, length, example),
                                                 example_of(b, length, example)},
                                    .adds = example > 0});
}

const struct ginc_kernel ginc_mix_rows_grad = {"mix_rows_grad", 1, .phase = backward_phase};
