#include "ops/ops.h"

void graph_store(struct graph *g, struct storage *home, struct node *value) {
    if (g->guard)
        value = where_finite(g, g->guard, value, leaf(g, home));
    bool is_read = map_get(&g->leaves, home->name);
    bool is_computed = value->op->kind != OP_LEAF && value->op->kind != OP_CONSTANT;
    struct shape shape = home->holds_distinct_rows ? value->shape : home->shape;
    if (is_read || !is_computed || value->home || !same_shape(value->shape, shape))
        value = copy(g, value, shape);
    value->home = home;
}
