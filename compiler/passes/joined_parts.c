#include "ops/ops.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

struct separator {
    struct rewriter base;
    bool *is_placed; /* by old id: it is an output, or already lies in a join */
};

static struct node *separate_node(struct rewriter *rewriter, const struct node *old) {
    bool *is_placed = ((struct separator *)rewriter)->is_placed;
    struct node node = with_new_inputs(rewriter, old);
    for (size_t i = 0; old->op->kind == OP_JOIN && i < MAX_INPUTS && old->in[i]; i++) {
        const struct node *part = old->in[i];
        if (is_placed[part->id] || part->home || is_alias(part) || part->dtype != old->dtype) {
            node.in[i] = copy(rewriter->to, node.in[i], part->shape);
            node.in[i]->dtype = old->dtype;
        } else {
            is_placed[part->id] = true;
        }
    }
    return append_copy(rewriter, node);
}

struct graph *separate_joined_parts(const struct graph *g) {
    struct separator separator = {.is_placed = NEW_ARRAY(g->arena, bool, g->nodes.count)};
    for (size_t i = 0; i < g->outputs.count; i++)
        separator.is_placed[g->outputs.items[i].node->id] = true;
    return rewrite(&separator.base, g, separate_node);
}
