/* Fused attention, and its gradient. ginc/program.h gives the operands and the formula. */
#include "ops/ops.h"

#include <math.h>

enum { Q, K, V, QUERY_SEGMENTS, KEY_SEGMENTS, QUERY_POSITIONS, QUERY_RNG, OP_RNG, INPUT_COUNT };
enum {
    PROJECTIONS = 1 << Q | 1 << K | 1 << V,
    BY_QUERY = 1 << Q | 1 << QUERY_SEGMENTS | 1 << QUERY_POSITIONS | 1 << QUERY_RNG,
};

static bool infer_attention(struct graph *g, struct node *y) {
    y->shape = y->in[Q]->shape;
    if (!same_shape(y->in[K]->shape, y->in[V]->shape))
        return mismatch(g, y, K, V);
    if (y->in[K]->shape.cols != y->shape.cols)
        return mismatch(g, y, Q, K);
    for (size_t i = QUERY_SEGMENTS; i <= QUERY_RNG; i++) {
        size_t stream = BY_QUERY >> i & 1 ? Q : K;
        if (!same_rows(y->in[stream]->shape, y->in[i]->shape))
            return mismatch(g, y, stream, i);
    }
    return y->shape.cols % y->options.heads == 0 ||
           diag_error(g->diag, y->span, "%u heads do not divide a width of %zu", y->options.heads,
                      y->shape.cols);
}

/* The gradient's inputs are dy, and then attention's own. */
static bool infer_attention_grad(struct graph *g, struct node *y) {
    y->shape = y->in[1 + Q]->shape;
    graph_add_result(g, y, "dk", y->in[1 + K]->shape);
    graph_add_result(g, y, "dv", y->in[1 + V]->shape);
    return true;
}

/* Of one product of queries with keys, taking every example to have the mean number of keys. */
static double product_flops(struct node *const *in, const struct batch_size *batch) {
    double keys = row_count(in[K]->shape, batch) / per_example.rows(batch);
    return 2 * row_count(in[Q]->shape, batch) * keys * (double)in[Q]->shape.cols;
}

static double attention_flops(const struct node *y, const struct batch_size *batch) {
    return 2 * product_flops(y->in, batch);
}

static double attention_grad_flops(const struct node *y, const struct batch_size *batch) {
    return 4 * product_flops(y->in + 1, batch);
}

static float usual_scale(size_t head_size) {
    return 1 / sqrtf((float)head_size);
}

/* The queries are input `q`. */
static const char *formula_from(struct arena *arena, const struct node *y, int q) {
    size_t head_size = y->shape.cols / y->options.heads;
    const char *scaling = y->options.scale == usual_scale(head_size)
                              ? arena_printf(arena, "/ sqrt(%zu)", head_size)
                              : arena_printf(arena, "* %g", (double)y->options.scale);
    const char *weights = arena_printf(arena, "%ssoftmax($%d @ $%d^T %s)",
                                       y->options.is_causal ? "causal_" : "", q, q + 1, scaling);
    if (y->options.dropout)
        weights = arena_printf(arena, "dropout(%s, rate %g)", weights, (double)y->options.dropout);
    return arena_printf(arena, "%s @ $%d", weights, q + 2);
}

static const char *attention_formula(struct arena *arena, const struct node *y) {
    return arena_printf(arena, "%s, for each example and head", formula_from(arena, y, 0));
}

static const char *attention_grad_formula(struct arena *arena, const struct node *y) {
    return arena_printf(arena, "gradients of $0 * (%s)", formula_from(arena, y, 1));
}

static const struct op op_attention_grad = {
    .name = "general_attention_grad",
    .kind = OP_KERNEL,
    .operands = "dq dk dv dy q k v query_segments key_segments query_positions query_rng op_rng",
    .formula_of = attention_grad_formula,
    .infer = infer_attention_grad,
    .flops = attention_grad_flops,
    .narrow_inputs = 1 | PROJECTIONS << 1,
    .gives_narrow = true,
};

static const struct op op_flash_attention_grad = {
    .name = "flash_attention_grad",
    .kind = OP_KERNEL,
    .operands = "dq dk dv dy q k v query_segments key_segments query_positions query_rng op_rng "
                "saved_y saved_log_sums",
    .formula_of = attention_grad_formula,
    .infer = infer_attention_grad,
    .flops = attention_grad_flops,
    .narrow_inputs = 1 | PROJECTIONS << 1 | 1 << (1 + INPUT_COUNT),
    .gives_narrow = true,
};

static void attention_gradient(struct graph *g, struct node *y, struct node *dy, struct node **dx) {
    struct node grad = {.op = &op_attention_grad, .in = {dy}, .options = y->options};
    for (size_t i = 0; i < INPUT_COUNT; i++)
        grad.in[1 + i] = y->in[i];
    if (y->op == &op_flash_attention) {
        grad.op = &op_flash_attention_grad;
        grad.in[1 + INPUT_COUNT] = y;
        grad.in[2 + INPUT_COUNT] = y->results[0];
    }
    dx[Q] = named(g, "attention_grad", graph_add(g, grad));
    dx[K] = dx[Q]->results[0];
    dx[V] = dx[Q]->results[1];
}

const struct op op_attention = {
    .name = "general_attention",
    .kind = OP_KERNEL,
    .operands = "y q k v query_segments key_segments query_positions query_rng op_rng",
    .formula_of = attention_formula,
    .gradient = attention_gradient,
    .infer = infer_attention,
    .row_inputs = BY_QUERY,
    .flops = attention_flops,
    .narrow_inputs = PROJECTIONS,
    .gives_narrow = true,
};

static bool infer_flash_attention(struct graph *g, struct node *y) {
    graph_add_result(g, y, "log_sums", with_cols(y->in[Q]->shape, y->options.heads));
    return infer_attention(g, y);
}

const struct op op_flash_attention = {
    .name = "flash_attention",
    .kind = OP_KERNEL,
    .operands = "y log_sums q k v query_segments key_segments query_positions query_rng op_rng",
    .formula_of = attention_formula,
    .gradient = attention_gradient,
    .infer = infer_flash_attention,
    .flops = attention_flops,
    .narrow_inputs = PROJECTIONS,
    .gives_narrow = true,
    .wide_results = 1 << 0,
};

/* Without a scale in the options, it takes the usual 1 / sqrt(head size). */
struct node *attention(struct graph *g, struct node *q, struct node *k, struct node *v,
                       struct node *key, struct ginc_options options) {
    if (options.scale == 0)
        options.scale = usual_scale(q->shape.cols / options.heads);
    struct node node = {
        .op = &op_attention, .in = {[Q] = q, [K] = k, [V] = v, [OP_RNG] = key}, .options = options};
    node.in[QUERY_SEGMENTS] = input(g, &stream_of(q)->examples);
    node.in[KEY_SEGMENTS] = input(g, &stream_of(k)->segments);
    node.in[QUERY_POSITIONS] = input(g, &stream_of(q)->positions);
    node.in[QUERY_RNG] = input(g, &stream_of(q)->keys);
    return named(g, "attention", graph_add(g, node));
}

const struct op *const attention_ops[] = {&op_attention, &op_attention_grad, NULL};
