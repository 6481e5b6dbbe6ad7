/* Makes one product of the dense layers that read the same rows, such as queries, keys and values.
 * Their weights come to lie side by side, and each layer's result is a view. */
#include "graph/weights.h"
#include "ops/ops.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum { COLUMN_UNIT = 8 }; /* so that a view starts on 16 bytes, in any type */
enum { MATRIX, BIAS, WEIGHT_KINDS };

/* Layers that could be joined. A layer's result is its product, or that plus its bias. */
struct siblings {
    const struct node *x;
    bool flips;
    size_t count;
    const struct node *results[MAX_INPUTS];
    struct node *weights[WEIGHT_KINDS][MAX_INPUTS]; /* there may be no biases */
    struct node *joined;
    struct siblings *next; /* with the same x */
};

struct joiner {
    struct rewriter base;
    LIST(struct siblings *) all;
    /* By old id. */
    const size_t *uses;
    struct siblings **by_input, **by_result;
};

static bool is_weight(const struct node *node) {
    return node->op->kind == OP_LEAF && node->home->place == GINC_WEIGHTS;
}

static bool is_output(const struct graph *g, const struct node *node) {
    for (size_t i = 0; i < g->outputs.count; i++)
        if (g->outputs.items[i].node == node)
            return true;
    return false;
}

static bool is_dense_product(const struct node *node) {
    return node->op == &op_matmul && node->shape.dim && is_weight(node->in[1]) &&
           node->shape.cols % COLUMN_UNIT == 0;
}

static bool adds_bias(const struct joiner *joiner, const struct node *node) {
    return node->op == &op_add && is_dense_product(node->in[0]) &&
           joiner->uses[node->in[0]->id] == 1 && is_weight(node->in[1]) &&
           same_shape(node->in[1]->shape, fixed_shape(1, node->shape.cols));
}

static bool may_join(const struct siblings *group, bool flips, struct node *const *weights) {
    bool may = group->flips == flips && group->count < MAX_INPUTS;
    for (size_t kind = 0; may && kind < WEIGHT_KINDS; kind++) {
        const struct node *first = group->weights[kind][0], *own = weights[kind];
        may = first && own ? first->home->is_frozen == own->home->is_frozen : first == own;
        for (size_t i = 0; own && i < group->count; i++)
            may &= group->weights[kind][i] != own;
    }
    return may;
}

static void add_layer(struct joiner *joiner, struct arena *arena, const struct node *result) {
    const struct node *product = result->op == &op_add ? result->in[0] : result;
    struct node *weights[] = {product->in[1], product == result ? NULL : result->in[1]};
    bool flips = product->options.transpose_b;
    struct siblings **link = &joiner->by_input[product->in[0]->id];
    while (*link && !may_join(*link, flips, weights))
        link = &(*link)->next;
    if (!*link) {
        *link = NEW(arena, struct siblings);
        **link = (struct siblings){.x = product->in[0], .flips = flips};
        PUSH(arena, joiner->all, *link);
    }
    struct siblings *group = joiner->by_result[result->id] = *link;
    for (size_t kind = 0; kind < WEIGHT_KINDS; kind++)
        group->weights[kind][group->count] = weights[kind];
    group->results[group->count++] = result;
}

static struct joiner find_siblings(const struct graph *g) {
    struct joiner joiner = {.uses = graph_count_uses(g),
                            .by_input = NEW_ARRAY(g->arena, struct siblings *, g->nodes.count),
                            .by_result = NEW_ARRAY(g->arena, struct siblings *, g->nodes.count)};
    bool *has_bias = NEW_ARRAY(g->arena, bool, g->nodes.count);
    for (size_t id = 0; id < g->nodes.count; id++)
        if (joiner.uses[id] && adds_bias(&joiner, g->nodes.items[id]))
            has_bias[g->nodes.items[id]->in[0]->id] = true;
    for (size_t id = 0; id < g->nodes.count; id++) {
        const struct node *node = g->nodes.items[id];
        if (joiner.uses[id] && !is_output(g, node) &&
            (adds_bias(&joiner, node) || (is_dense_product(node) && !has_bias[id])))
            add_layer(&joiner, g->arena, node);
    }
    return joiner;
}

static bool have_same_weights(const struct siblings *a, const struct siblings *b) {
    bool is_same = a->flips == b->flips;
    for (size_t i = 0; is_same && i < MAX_INPUTS; i++)
        is_same = a->weights[MATRIX][i] == b->weights[MATRIX][i] &&
                  a->weights[BIAS][i] == b->weights[BIAS][i];
    return is_same;
}

/* The whole's gradient replaces its parts', so nothing else may read one of them. */
static bool owns_its_weights(const struct joiner *joiner, const struct siblings *group) {
    size_t repeats = 0;
    for (size_t i = 0; i < joiner->all.count; i++)
        repeats += have_same_weights(group, joiner->all.items[i]);
    for (size_t kind = 0; kind < WEIGHT_KINDS; kind++)
        for (size_t i = 0; i < group->count && group->weights[kind][i]; i++)
            if (joiner->uses[group->weights[kind][i]->id] != repeats)
                return false;
    return true;
}

void join_weights_of_products(const struct graph *g) {
    struct joiner joiner = find_siblings(g);
    for (size_t i = 0; i < joiner.all.count; i++) {
        struct siblings *group = joiner.all.items[i];
        if (group->count < 2 || group->weights[MATRIX][0]->home->whole ||
            !owns_its_weights(&joiner, group))
            continue;
        join_weights(g, group->weights[MATRIX], group->count, group->flips);
        if (group->weights[BIAS][0])
            join_weights(g, group->weights[BIAS], group->count, false);
    }
}

/* The whole that has just these parts, in this order; or null. */
static struct storage *whole_of(struct node *const *parts, size_t count, bool is_by_rows) {
    struct storage *whole = parts[0]->home->whole;
    size_t end = 0;
    for (size_t i = 0; whole && i < count; i++) {
        const struct storage *part = parts[i]->home;
        if (part->whole != whole || (is_by_rows ? part->first_row : part->first_col) != end)
            return NULL;
        end += is_by_rows ? part->shape.rows : part->shape.cols;
    }
    return whole && end == (is_by_rows ? whole->shape.rows : whole->shape.cols) ? whole : NULL;
}

/* Null if the weights are not joined so. */
static struct node *joined_layer(struct rewriter *rewriter, const struct siblings *group) {
    struct graph *g = rewriter->to;
    bool has_bias = group->weights[BIAS][0];
    struct storage *matrix = whole_of(group->weights[MATRIX], group->count, group->flips);
    struct storage *bias = has_bias ? whole_of(group->weights[BIAS], group->count, false) : NULL;
    if (group->count < 2 || !matrix || (has_bias && !bias))
        return NULL;
    struct node *y =
        matmul(g, rewriter->copies[group->x->id], false, leaf(g, matrix), group->flips);
    return named(g, "joined", bias ? add(g, y, leaf(g, bias)) : y);
}

static struct node *join_node(struct rewriter *rewriter, const struct node *old) {
    struct siblings *group = ((struct joiner *)rewriter)->by_result[old->id];
    if (group && old == group->results[0])
        group->joined = joined_layer(rewriter, group);
    if (!group || !group->joined)
        return append_copy(rewriter, with_new_inputs(rewriter, old));
    size_t first = 0;
    for (size_t i = 0; group->results[i] != old; i++)
        first += group->results[i]->shape.cols;
    struct node *view = view_columns(rewriter->to, group->joined, first, old->shape.cols);
    view->name = old->name;
    view->ends_block = old->ends_block;
    return view;
}

struct graph *join_products(const struct graph *g) {
    struct joiner joiner = find_siblings(g);
    return rewrite(&joiner.base, g, join_node);
}
