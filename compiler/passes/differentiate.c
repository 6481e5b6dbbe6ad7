/* Reverse-mode differentiation. Each op gives its own gradient as more graph. */
#include "graph/weights.h"
#include "ops/ops.h"
#include "passes/passes.h"
#include "support/text.h"

static void mark_trainable(const struct graph *g) {
    for (size_t id = 0; id < g->nodes.count; id++) {
        struct node *node = g->nodes.items[id];
        node->needs_gradient = node->op->kind == OP_LEAF && node->home->place == GINC_WEIGHTS &&
                               !node->home->is_frozen;
        for (size_t i = 0; !node->op->stops_gradient && i < MAX_INPUTS && node->in[i]; i++)
            node->needs_gradient |= node->in[i]->needs_gradient;
    }
}

static struct node *undo_broadcast(struct graph *g, struct node *gradient, struct shape shape) {
    if (!same_rows(gradient->shape, shape))
        gradient = sum_rows(g, gradient);
    return gradient->shape.cols == shape.cols ? gradient : sum_columns(g, gradient);
}

/* The views cover their whole, and are listed from right to left. */
static struct node *join_gradients(struct graph *g, const struct node *whole, node_list views,
                                   struct node *const *gradients) {
    struct node *parts[MAX_INPUTS];
    g->scope = whole->scope;
    g->span = whole->span;
    for (size_t i = 0; i < views.count; i++) {
        const struct node *view = views.items[views.count - 1 - i];
        parts[i] = gradients[view->id] ? gradients[view->id] : copy(g, constant(g, 0), view->shape);
    }
    struct node *joined = join_columns(g, parts, views.count);
    joined->name = arena_printf(g->arena, "%s.grad", whole->name);
    return joined;
}

struct node **differentiate(struct graph *g, const struct seed *seeds, size_t seed_count) {
    mark_trainable(g);
    g->phase = PHASE_BACKWARD;
    size_t count = g->nodes.count;
    struct node **gradients = NEW_ARRAY(g->arena, struct node *, count);
    for (size_t i = 0; i < seed_count; i++) {
        struct node **sum = &gradients[seeds[i].y->id];
        *sum = *sum ? add(g, *sum, seeds[i].dy) : seeds[i].dy;
    }
    node_list *views = NEW_ARRAY(g->arena, node_list, count); /* by their whole */
    for (size_t id = count; id--;) {
        struct node *node = g->nodes.items[id], *dx[MAX_INPUTS] = {0};
        if (node->op->kind == OP_VIEW)
            PUSH(g->arena, views[node->in[0]->id], node);
        if (views[id].count)
            gradients[id] = join_gradients(g, node, views[id], gradients);
        if (!gradients[id] || !node->needs_gradient || node->op->kind == OP_LEAF ||
            node->op->kind == OP_VIEW)
            continue;
        if (!node->op->gradient) {
            diag_error(g->diag, node->span, "%s has no gradient", node->op->name);
            continue;
        }
        size_t first_new = g->nodes.count;
        g->scope = node->scope;
        g->span = node->span;
        node->op->gradient(g, node, gradients[id], dx);
        for (size_t i = 0; i < MAX_INPUTS && node->in[i]; i++) {
            const struct node *x = node->in[i];
            if (!dx[i] || !x->needs_gradient)
                continue;
            struct node *part = undo_broadcast(g, dx[i], x->shape), **sum = &gradients[x->id];
            *sum = *sum ? add(g, *sum, part) : part;
            if ((*sum)->id >= first_new)
                (*sum)->name = arena_printf(g->arena, "%s.grad", x->name);
        }
    }
    for (size_t i = 0; i < g->outputs.count; i++)
        if (g->outputs.items[i].node->twin)
            g->outputs.items[i].node = g->outputs.items[i].node->twin;
    return gradients;
}

struct node **differentiate_losses(struct graph *g, struct node *factor) {
    LIST(struct seed) seeds = {0};
    g->phase = PHASE_BACKWARD;
    for (size_t i = 0; i < g->outputs.count; i++) {
        const struct output *output = &g->outputs.items[i];
        if (!output->loss)
            continue;
        struct node *dy = scale(g, input(g, &output->loss->weights), output->weight);
        PUSH(g->arena, seeds, (struct seed){output->node, factor ? multiply(g, dy, factor) : dy});
    }
    return differentiate(g, seeds.items, seeds.count);
}

/* If the gradient is a scatter by some stream's token ids, or a sum of such: the same, for only the
 * rows of the batch's distinct tokens. Otherwise null. */
static struct node *as_row_list(struct graph *g, const struct node *gradient) {
    if (gradient->op == &op_add) {
        struct node *first = as_row_list(g, gradient->in[0]);
        struct node *second = first ? as_row_list(g, gradient->in[1]) : NULL;
        return second ? add(g, first, second) : NULL;
    }
    const struct stream *stream = gradient->op == &op_scatter ? stream_of(gradient->in[1]) : NULL;
    if (!stream || !equal(gradient->in[1]->name, stream->ids.name))
        return NULL;
    return scatter(g, gradient->in[0], input(g, &stream->slots),
                   ragged_shape(&per_distinct_token, gradient->shape.cols));
}

void store_gradients(struct graph *g, struct node *const *gradients, bool allows_row_lists) {
    for (size_t i = 0; i < g->weights->list.count; i++) {
        struct weight *weight = g->weights->list.items[i];
        if (weight->value.is_frozen || weight->value.first_row || weight->value.first_col)
            continue;
        if (weight->value.whole) /* its first part stands for it */
            weight = map_get(&g->weights->by_name, weight->value.whole->name);
        const struct node *value = map_get(&g->leaves, weight->spec.name);
        struct node *gradient = value ? gradients[value->id] : NULL;
        g->scope = gradient ? gradient->scope : weight->gradient.name;
        g->span = weight->span;
        struct node *list = gradient && allows_row_lists ? as_row_list(g, gradient) : NULL;
        weight->gradient.holds_distinct_rows = list;
        graph_store(g, &weight->gradient, list ? list : gradient ? gradient : constant(g, 0));
    }
}
