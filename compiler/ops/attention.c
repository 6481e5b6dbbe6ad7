/* Fused attention, and its gradient. */
#include "ops/ops.h"

enum { Q, K, V, QUERY_EXAMPLES, KEY_EXAMPLES, QUERY_POSITIONS, QUERY_KEYS, ATTENTION_INPUTS = 8 };
enum { PROJECTIONS = 1 << Q | 1 << K | 1 << V };

static bool infer_attention(struct graph *g, struct node *y) {
    y->shape = y->in[Q]->shape;
    if (!same_shape(y->in[K]->shape, y->in[V]->shape))
        return mismatch(g, y, K, V);
    if (y->in[K]->shape.cols != y->shape.cols)
        return mismatch(g, y, Q, K);
    return y->shape.cols % y->options.heads == 0 ||
           diag_error(g->diag, y->span, "%u heads do not divide a width of %zu", y->options.heads,
                      y->shape.cols);
}

static bool infer_attention_grad(struct graph *g, struct node *y) {
    y->shape = y->in[1 + Q]->shape;
    graph_add_result(g, y, "dk", y->in[1 + K]->shape);
    graph_add_result(g, y, "dv", y->in[1 + V]->shape);
    return true;
}

/* Two products, taking every example to be of the mean length. */
static double attention_flops(const struct node *y, const struct batch_size *batch) {
    double length = per_token.rows(batch) / per_example.rows(batch);
    return 4 * row_count(y->shape, batch) * length * (double)y->shape.cols;
}

static double attention_grad_flops(const struct node *y, const struct batch_size *batch) {
    return 2 * attention_flops(y, batch);
}

static const struct op op_attention_grad = {
    .name = "attention_grad",
    .kind = OP_KERNEL,
    .operands = "dq dk dv dy q k v query_segments key_segments query_positions query_rng op_rng",
    .formula = "gradients of $0 * attention($1, $2, $3)",
    .infer = infer_attention_grad,
    .flops = attention_grad_flops,
    .narrow_inputs = 1 | PROJECTIONS << 1,
    .gives_narrow = true};

static void attention_gradient(struct graph *g, struct node *y, struct node *dy, struct node **dx) {
    struct node grad = {&op_attention_grad, {dy}, .options = y->options};
    for (size_t i = 0; i < ATTENTION_INPUTS; i++)
        grad.in[1 + i] = y->in[i];
    dx[Q] = graph_add(g, grad);
    dx[K] = dx[Q]->results[0];
    dx[V] = dx[Q]->results[1];
}

static const char *attention_formula(struct arena *arena, const struct node *y) {
    size_t head_size = y->shape.cols / y->options.heads;
    const char *weights = arena_printf(arena, "%ssoftmax($0 @ $1^T / sqrt(%zu))",
                                       y->options.is_causal ? "causal_" : "", head_size);
    if (y->options.dropout)
        weights = arena_printf(arena, "dropout(%s, rate %g)", weights, (double)y->options.dropout);
    return arena_printf(arena, "%s @ $2, for each example and head", weights);
}

static const struct op op_attention = {
    .name = "attention",
    .kind = OP_KERNEL,
    .operands = "y q k v query_segments key_segments query_positions query_rng op_rng",
    .formula_of = attention_formula,
    .gradient = attention_gradient,
    .infer = infer_attention,
    .row_inputs = 1 << Q | 1 << QUERY_EXAMPLES | 1 << QUERY_POSITIONS | 1 << QUERY_KEYS,
    .flops = attention_flops,
    .narrow_inputs = PROJECTIONS,
    .gives_narrow = true};

struct node *attention(struct graph *g, struct node *q, struct node *k, struct node *v,
                       struct node *key, struct ginc_options options) {
    struct node *examples = input(g, &stream_of(q)->examples),
                *owners = input(g, &stream_of(k)->segments);
    struct node *positions = input(g, &stream_of(q)->positions),
                *row_keys = input(g, &stream_of(q)->keys);
    return graph_add(g, (struct node){.op = &op_attention,
                                      .in = {q, k, v, examples, owners, positions, row_keys, key},
                                      .options = options});
}

const struct op *const attention_ops[] = {&op_attention, &op_attention_grad, NULL};
