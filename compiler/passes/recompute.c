/* Trades time for memory. The forward pass is cut wherever a single tensor carries all that is
 * still needed, as the residual stream does between a transformer's blocks. Those tensors are kept,
 * and the backward pass works out what lies between them again, just before it reads it. */
#include "passes/passes.h"

struct recomputer {
    struct graph *to;
    const bool *is_dropped;        /* all by old id */
    struct node **copies, **again; /* as first worked out, and for the backward pass */
};

/* Tables and indexes are small, or shared by the layers. */
static bool is_activation(const struct node *node) {
    return node->op->kind != OP_LEAF && node->shape.count != GINC_FIXED && node->dtype == GINC_F32;
}

/* For each forward node, how many activations it is the last there to read. One that none reads
 * there, such as a loss, is never let go. */
static size_t *count_last_reads(const struct graph *g, size_t forward_count) {
    size_t *counts = NEW_ARRAY(g->arena, size_t, forward_count);
    bool *is_read = NEW_ARRAY(g->arena, bool, forward_count);
    for (size_t id = forward_count; id--;) {
        const struct node *node = g->nodes.items[id];
        for (size_t i = 0; node->op->kind != OP_RESULT && i < MAX_INPUTS && node->in[i]; i++) {
            const struct node *x = node->in[i];
            counts[id] += is_activation(x) && x->op->kind != OP_RESULT && !is_read[x->id];
            is_read[x->id] = true;
        }
    }
    return counts;
}

/* A cut is worth its memory only if it saves a product. What follows the last is needed at once. */
static bool *choose_dropped(const struct graph *g, size_t forward_count) {
    const size_t *last_reads = count_last_reads(g, forward_count);
    bool *is_dropped = NEW_ARRAY(g->arena, bool, g->nodes.count), has_product = false;
    size_t alive = 0, start = 0;
    for (size_t id = 0; id < forward_count; id++) {
        const struct node *node = g->nodes.items[id];
        bool is_counted = is_activation(node) && node->op->kind != OP_RESULT;
        alive = alive + is_counted - last_reads[id];
        has_product |= node->op->flops != NULL;
        if (!is_counted || alive > 1 || !has_product)
            continue;
        for (; start < id; start++) {
            const struct node *between = g->nodes.items[start];
            is_dropped[start] = between->op->kind == OP_RESULT ? is_dropped[between->in[0]->id]
                                                               : is_activation(between);
        }
        start = id + 1;
        has_product = false;
    }
    return is_dropped;
}

static void append_with_extras(struct graph *to, const struct node *old, struct node node,
                               struct node **copies) {
    struct node *copy = copies[old->id] = graph_append(to, &node);
    for (size_t i = 0; i < MAX_RESULTS && old->results[i]; i++) {
        struct node extra = *old->results[i];
        extra.in[0] = copy;
        copies[extra.id] = copy->results[i] = graph_append(to, &extra);
    }
}

static struct node *for_backward(struct recomputer *recomputer, const struct node *old) {
    if (!recomputer->is_dropped[old->id])
        return recomputer->copies[old->id];
    if (old->op->kind == OP_RESULT) {
        for_backward(recomputer, old->in[0]);
    } else if (!recomputer->again[old->id]) {
        struct node node = *old;
        for (size_t i = 0; i < MAX_INPUTS && old->in[i]; i++)
            node.in[i] = for_backward(recomputer, old->in[i]);
        node.is_repeat = true;
        node.home = NULL;
        node.name = arena_printf(recomputer->to->arena, "%s.again", old->name);
        append_with_extras(recomputer->to, old, node, recomputer->again);
    }
    return recomputer->again[old->id];
}

struct graph *recompute_layers(const struct graph *g, size_t forward_count) {
    struct recomputer recomputer = {
        graph_create(g->diag, g->weights, g->is_training),
        choose_dropped(g, forward_count),
        NEW_ARRAY(g->arena, struct node *, g->nodes.count),
        NEW_ARRAY(g->arena, struct node *, g->nodes.count),
    };
    const bool *is_live = graph_live_nodes(g);
    for (size_t id = 0; id < g->nodes.count; id++) {
        const struct node *old = g->nodes.items[id];
        if (!is_live[id] || old->op->kind == OP_RESULT)
            continue;
        struct node node = *old;
        for (size_t i = 0; i < MAX_INPUTS && old->in[i]; i++)
            node.in[i] = id < forward_count ? recomputer.copies[old->in[i]->id]
                                            : for_backward(&recomputer, old->in[i]);
        append_with_extras(recomputer.to, old, node, recomputer.copies);
    }
    for (size_t i = 0; i < GINC_OUTPUT_KINDS; i++)
        if (g->outputs[i])
            recomputer.to->outputs[i] = recomputer.copies[g->outputs[i]->id];
    return recomputer.to;
}
