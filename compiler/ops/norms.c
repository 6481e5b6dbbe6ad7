/* Layer norm, and RMS norm as an option of it. */
#include "ops/ops.h"

static bool infer_same_shape(struct graph *g, struct node *y) {
    (void)g;
    y->shape = y->in[0]->shape;
    return true;
}

static bool infer_layer_norm(struct graph *g, struct node *y) {
    y->shape = y->in[0]->shape;
    graph_add_result(g, y, "moments", with_cols(y->shape, 2));
    for (size_t i = 1; i <= 2 && y->in[i]; i++)
        if (!same_shape(y->in[i]->shape, fixed_shape(1, y->shape.cols)))
            return mismatch(g, y, 0, i);
    return true;
}

const struct op op_layer_norm_grad = {.name = "layer_norm_grad",
                                      .kind = OP_KERNEL,
                                      .operands = "dx dy x saved_moments saved_scale",
                                      .formula = "norm_backward($0 * $3, at $1, $2)",
                                      .infer = infer_same_shape,
                                      .takes_epilogue = true};
const struct op op_layer_norm_scale_grad = {.name = "layer_norm_scale_grad",
                                            .kind = OP_KERNEL,
                                            .operands = "dscale dy x saved_moments",
                                            .formula = "sum_over_rows($0 * normalized($1, $2))",
                                            .infer = infer_one_row};

static void layer_norm_gradient(struct graph *g, struct node *y, struct node *dy,
                                struct node **dx) {
    struct node *x = y->in[0], *moments = y->results[0];
    dx[0] = graph_add(g, (struct node){.op = &op_layer_norm_grad,
                                       .in = {dy, x, moments, y->in[1]},
                                       .options.skips_mean = y->options.skips_mean});
    dx[1] = graph_add(g, (struct node){.op = &op_layer_norm_scale_grad, .in = {dy, x, moments}});
    dx[2] = sum_rows(g, dy);
}

const char *layer_norm_formula(struct arena *arena, const struct node *y) {
    return arena_printf(arena,
                        y->options.skips_mean ? "$0 / sqrt(mean($0^2) + %g) * $1"
                                              : "($0 - mean) / sqrt(variance + %g) * $1{ + $2}",
                        (double)y->options.epsilon);
}

const struct op op_layer_norm = {.name = "layer_norm",
                                 .kind = OP_KERNEL,
                                 .operands = "y moments x scale shift",
                                 .formula_of = layer_norm_formula,
                                 .gradient = layer_norm_gradient,
                                 .infer = infer_layer_norm,
                                 .row_inputs = 1 << 0,
                                 .takes_epilogue = true};

struct node *layer_norm(struct graph *g, struct node *x, struct node *scale, struct node *shift,
                        double epsilon) {
    return graph_add(g, (struct node){.op = &op_layer_norm,
                                      .in = {x, scale, shift},
                                      .options = {.epsilon = (float)epsilon}});
}

struct node *rms_norm(struct graph *g, struct node *x, struct node *scale, double epsilon) {
    struct ginc_options options = {.epsilon = (float)epsilon, .skips_mean = true};
    return graph_add(g, (struct node){.op = &op_layer_norm, .in = {x, scale}, .options = options});
}

const struct op *const norm_ops[] = {&op_layer_norm, &op_layer_norm_grad, &op_layer_norm_scale_grad,
                                     NULL};
