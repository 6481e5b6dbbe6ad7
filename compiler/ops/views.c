/* Blocks of columns that share memory with their whole, and so cost nothing. Each is the other's
 * gradient, which differentiate.c puts together. */
#include "ops/ops.h"
#include "support/text.h"

static const char *view_formula(struct arena *arena, const struct node *y) {
    size_t first = (size_t)y->options.shift;
    return arena_printf(arena, "$0[:, %zu:%zu]", first, first + y->shape.cols);
}

static const struct op op_view = {.name = "view", .kind = OP_VIEW, .formula_of = view_formula};
static const struct op op_join = {.name = "side_by_side", .kind = OP_JOIN};

struct node *view_columns(struct graph *g, struct node *x, size_t first, size_t count) {
    return graph_add(g, (struct node){.op = &op_view,
                                      .in = {x},
                                      .shape = with_cols(x->shape, count),
                                      .options.shift = (int32_t)first});
}

struct node *join_columns(struct graph *g, struct node *const *parts, size_t count) {
    struct node join = {.op = &op_join, .shape = with_cols(parts[0]->shape, 0)};
    for (size_t i = 0; i < count; i++) {
        join.in[i] = parts[i];
        join.shape.cols += parts[i]->shape.cols;
    }
    return graph_add(g, join);
}
