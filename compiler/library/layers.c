#include "library/layers.h"

#include "graph/ops.h"
#include "graph/weights.h"

const double initial_deviation = 0.02;

static struct node *matrix(struct graph *g, const char *path, size_t rows, size_t cols) {
    return weight(g, (struct weight_spec){arena_printf(g->arena, "%s.weight", path), rows, cols,
                                          .deviation = initial_deviation});
}

static struct node *vector(struct graph *g, const char *path, const char *name, size_t cols,
                           double value) {
    return weight(g, (struct weight_spec){arena_printf(g->arena, "%s.%s", path, name), 1, cols,
                                          .is_vector = true, .mean = value});
}

struct node *embedding(struct graph *g, const char *path, struct node *indexes, size_t rows,
                       size_t width) {
    return gather(g, matrix(g, path, rows, width), indexes);
}

struct node *dense(struct graph *g, const char *path, struct node *x, size_t width) {
    struct node *product = matmul(g, x, false, matrix(g, path, width, x->shape.cols), true);
    return add(g, product, vector(g, path, "bias", width, 0));
}

struct node *normalize(struct graph *g, const char *path, struct node *x, double epsilon) {
    struct node *scale = vector(g, path, "weight", x->shape.cols, 1);
    return layer_norm(g, x, scale, vector(g, path, "bias", x->shape.cols, 0), epsilon);
}

/* The run's seed is in each row's key already. */
static struct node *scope_key(struct graph *g, const char *purpose) {
    return key(g, arena_printf(g->arena, "%s.%s", g->scope, purpose), 0);
}

struct node *dropout(struct graph *g, struct node *x, double rate) {
    if (!g->is_training || rate == 0)
        return x;
    struct node *row_keys =
        input(g, x->shape.count == GINC_TOKENS ? GINC_TOKEN_KEYS : GINC_EXAMPLE_KEYS);
    struct node *mask = dropout_mask(g, row_keys, scope_key(g, "dropout"), x->shape.cols, rate);
    return named(g, "dropped", multiply(g, x, mask));
}

struct node *self_attention(struct graph *g, struct node *q, struct node *k, struct node *v,
                            size_t heads, double dropout_rate) {
    struct ginc_options options = {.heads = (uint32_t)heads,
                                   .dropout = g->is_training ? (float)dropout_rate : 0};
    return attention(g, q, k, v, scope_key(g, "weights_dropout"), options);
}
