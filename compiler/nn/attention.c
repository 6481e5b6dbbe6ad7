/* Multi-head attention, with its four projections. */
#include "nn/layer.h"
#include "support/text.h"

enum { QUERY, KEY, VALUE, PROJECTIONS };

static struct node *project(struct context context, const struct attention_spec *spec,
                            uint32_t which, struct node *x) {
    static const char *const roles[PROJECTIONS] = {"query", "key", "value"};
    const char *const modules[PROJECTIONS] = {spec->query, spec->key, spec->value};
    struct graph *g = context.g;
    struct dense_spec projection = {.width = x->shape.cols, .style = spec->style};
    projection.style.output_stddev = 0;
    if (equal(spec->query, spec->key)) {
        projection.part = which;
        projection.parts = PROJECTIONS;
    }
    x = named(g, roles[which], dense(within(context, modules[which]), projection, x));
    if (!spec->rotary_base || which == VALUE)
        return x;
    x = rotate(g, x, rotary_angles(context, x->shape.cols / spec->heads, spec->rotary_base));
    return named(g, arena_printf(g->arena, "rotated_%s", roles[which]), x);
}

struct node *build_attention(struct context context, const struct layer *layer, struct node *x) {
    struct graph *g = context.g;
    const struct attention_spec *spec = &layer->attention;
    struct node *q = project(context, spec, QUERY, x), *k = project(context, spec, KEY, x);
    struct node *v = project(context, spec, VALUE, x);
    struct ginc_options options = {.heads = (uint32_t)spec->heads,
                                   .is_causal = spec->is_causal,
                                   .dropout = g->is_training ? (float)spec->dropout : 0};
    struct node *dropout_key = key(g, arena_printf(g->arena, "%s.weights_dropout", g->scope), 0);
    struct node *mixed = named(g, "context", attention(g, q, k, v, dropout_key, options));
    struct dense_spec projection = {.width = x->shape.cols, .style = spec->style};
    return named(g, "output", dense(within(context, spec->output), projection, mixed));
}
