/* Trades time for memory. The forward pass is cut at the ends of blocks, and only what crosses a
 * cut is kept, such as a transformer's residual stream. The backward pass works out the rest again,
 * just before it reads it. */
#include "passes/passes.h"
#include "passes/rewrite.h"

/* A cut costs a tensor, so it must let go of at least this many of that width. */
enum { LEAST_SAVING = 4 };

struct recomputer {
    struct rewriter base;
    const bool *is_dropped; /* both by old id */
    struct node **again;
};

struct reads {
    size_t last_forward; /* the id of the last forward node to read it */
    bool by_backward;
};

/* Tables and indexes are small, or shared by the blocks. */
static bool is_activation(const struct node *node) {
    return node->op->kind != OP_LEAF && node->shape.dim && node->dtype == GINC_F32 &&
           node->phase == PHASE_FORWARD;
}

static const struct reads *find_reads(const struct graph *g) {
    struct reads *reads = NEW_ARRAY(g->arena, struct reads, g->nodes.count);
    const bool *is_live = graph_live_nodes(g);
    for (size_t id = 0; id < g->nodes.count; id++) {
        const struct node *node = g->nodes.items[id];
        for (size_t i = 0; is_live[id] && node == maker_of(node) && i < MAX_INPUTS && node->in[i];
             i++) {
            if (node->phase == PHASE_FORWARD)
                reads[maker_of(node->in[i])->id].last_forward = id;
            else
                reads[node->in[i]->id].by_backward = true;
        }
    }
    return reads;
}

/* What follows the last cut is needed at once, so it stays. */
static const bool *choose_dropped(const struct graph *g) {
    const struct reads *reads = find_reads(g);
    bool *is_dropped = NEW_ARRAY(g->arena, bool, g->nodes.count);
    size_t start = 0, saved_cols = 0;
    for (size_t id = 0; id < g->nodes.count; id++) {
        const struct node *node = g->nodes.items[id];
        if (!is_activation(node))
            continue;
        if (!node->ends_block || saved_cols < LEAST_SAVING * node->shape.cols) {
            bool is_held = reads[id].by_backward && !node->op->is_recomputed;
            saved_cols += is_held ? node->shape.cols : 0;
            continue;
        }
        for (; start < id; start++) {
            const struct node *inner = g->nodes.items[start], *maker = maker_of(inner);
            is_dropped[start] = maker != inner
                                    ? is_dropped[maker->id]
                                    : is_activation(inner) && reads[start].last_forward <= id;
        }
        start = id + 1;
        saved_cols = 0;
    }
    return is_dropped;
}

static struct node *for_backward(struct recomputer *recomputer, const struct node *old) {
    struct node **again = recomputer->again;
    if (!recomputer->is_dropped[old->id])
        return recomputer->base.copies[old->id];
    const struct node *maker = maker_of(old);
    if (!again[maker->id]) {
        struct node node = *maker;
        for (size_t i = 0; i < MAX_INPUTS && maker->in[i]; i++)
            node.in[i] = for_backward(recomputer, maker->in[i]);
        node.phase = PHASE_RECOMPUTED;
        node.home = NULL;
        node.name = arena_printf(recomputer->base.to->arena, "%s.again", maker->name);
        again[maker->id] = append_copy(&recomputer->base, node);
        for (size_t i = 0; i < MAX_RESULTS && maker->results[i]; i++)
            again[maker->results[i]->id] = again[maker->id]->results[i];
    }
    return again[old->id];
}

static struct node *recompute_inputs(struct rewriter *rewriter, const struct node *old) {
    struct node node = with_new_inputs(rewriter, old);
    for (size_t i = 0; old->phase == PHASE_BACKWARD && i < MAX_INPUTS && old->in[i]; i++)
        node.in[i] = for_backward((struct recomputer *)rewriter, old->in[i]);
    return append_copy(rewriter, node);
}

struct graph *recompute_blocks(const struct graph *g) {
    struct recomputer recomputer = {.is_dropped = choose_dropped(g),
                                    .again = NEW_ARRAY(g->arena, struct node *, g->nodes.count)};
    return rewrite(&recomputer.base, g, recompute_inputs);
}
