/* The layers that hold other layers. */
#include "library/layers.h"

static value_list layers_of(struct site site) {
    return arg_items(site.g->arena, site.layer, "layers");
}

static struct node *build_serial(struct site site, struct node *x) {
    value_list layers = layers_of(site);
    struct map counts = {.arena = site.g->arena};
    for (size_t i = 0; i < layers.count; i++)
        x = apply_layer(inner_site(site, layers.items[i]->object, &counts), x);
    return x;
}

#define LAYERS_PARAM(meaning)                                                                      \
    { "layers", TYPE_LAYER | TYPE_OR_LIST, NULL, .doc = (meaning) }

const struct configurable serial = {
    .name = "Serial",
    .type = TYPE_LAYER | TYPE_MODEL,
    .hooks = &(const struct layer_hooks){{prepare_composed}, build_serial},
    .doc = "Layers one after another. As a model, it starts with an `Embedding`, and the task adds "
           "one dense layer.",
    .params = (const struct param[]){LAYERS_PARAM("In order."), {0}},
};

static struct node *build_residual(struct site site, struct node *x) {
    struct node *y = build_serial(site, x);
    struct graph *g = enter(site);
    if (!same_shape(x->shape, y->shape) && !g->diag->errors)
        diag_error(g->diag, arg_span(site.layer, "layers"),
                   "Residual cannot add what these layers give, %s, to what they take, %s",
                   shape_text(g->arena, y->shape), shape_text(g->arena, x->shape));
    return g->diag->errors ? x : named(g, "sum", add(g, y, x));
}

const struct configurable residual = {
    .name = "Residual",
    .type = TYPE_LAYER,
    .hooks = &(const struct layer_hooks){.build = build_residual},
    .doc = "Adds its input to what its layers make of it.",
    .params = (const struct param[]){LAYERS_PARAM("In order. They must keep the shape."), {0}},
};

static struct node *build_repeat(struct site site, struct node *x) {
    struct graph *g = site.g;
    bool shares = arg_int(site.layer, "share_weights");
    for (size_t i = 0; i < arg_size(site.layer, "times") && !g->diag->errors; i++) {
        struct site turn = site;
        turn.scope = arena_printf(g->arena, "%s.%zu", site.scope, i);
        turn.path = shares ? site.path : arena_printf(g->arena, "%s.%zu", site.path, i);
        struct node *y = build_serial(turn, x);
        if (shares && !same_shape(x->shape, y->shape) && !g->diag->errors)
            diag_error(
                g->diag, arg_span(site.layer, "layers"),
                "to share their weights these layers must keep the shape, but they turn %s into %s",
                shape_text(g->arena, x->shape), shape_text(g->arena, y->shape));
        x = y;
    }
    return x;
}

const struct configurable repeat = {
    .name = "Repeat",
    .type = TYPE_LAYER,
    .hooks = &(const struct layer_hooks){.build = build_repeat},
    .doc = "The same layers several times over.",
    .params =
        (const struct param[]){
            LAYERS_PARAM("In order."),
            {"times", TYPE_INT, NULL, "[0, inf)", .doc = "Up to 4,096."},
            {"share_weights", TYPE_BOOL, "False",
             .doc = "Use one set of weights every time, as a Universal Transformer does."},
            {0},
        },
};

static struct node *concatenate(struct graph *g, struct node *const *parts, size_t count) {
    size_t width = 0, left = 0;
    for (size_t i = 0; i < count; i++)
        width += parts[i]->shape.cols;
    struct node *whole = NULL;
    for (size_t i = 0; i < count; left += parts[i++]->shape.cols) {
        struct node *placed = shift_columns(g, parts[i], (ptrdiff_t)left, width);
        whole = whole ? add(g, whole, placed) : placed;
    }
    return whole;
}

static struct node *build_parallel(struct site site, struct node *x) {
    struct graph *g = site.g;
    value_list layers = layers_of(site);
    const char *merge = arg_string(site.layer, "merge");
    struct map counts = {.arena = g->arena};
    struct node **results = NEW_ARRAY(g->arena, struct node *, layers.count);
    if (!layers.count)
        diag_error(g->diag, arg_span(site.layer, "layers"), "Parallel.layers is empty");
    for (size_t i = 0; i < layers.count && !g->diag->errors; i++) {
        results[i] = apply_layer(inner_site(site, layers.items[i]->object, &counts), x);
        struct shape a = results[0]->shape, b = results[i]->shape;
        if (!g->diag->errors && !(equal(merge, "concat") ? same_rows(a, b) : same_shape(a, b)))
            diag_error(g->diag, arg_span(site.layer, "layers"), "Parallel cannot %s %s and %s",
                       merge, shape_text(g->arena, a), shape_text(g->arena, b));
    }
    if (g->diag->errors)
        return x;
    enter(site);
    if (equal(merge, "concat"))
        return concatenate(g, results, layers.count);
    x = results[0];
    for (size_t i = 1; i < layers.count; i++)
        x = (equal(merge, "add") ? add : multiply)(g, x, results[i]);
    return x;
}

const struct configurable parallel = {
    .name = "Parallel",
    .type = TYPE_LAYER,
    .hooks = &(const struct layer_hooks){.build = build_parallel},
    .doc = "Gives each layer the same input, and merges the results.",
    .params =
        (const struct param[]){
            LAYERS_PARAM("The branches. An empty `Serial` passes the input on."),
            {"merge", TYPE_STRING, "'add'", "add|multiply|concat",
             .doc = "`concat` sets them side by side; the others need one shape."},
            {0},
        },
};
