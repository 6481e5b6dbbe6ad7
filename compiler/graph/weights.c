#include "graph/weights.h"

#include "ops/ops.h"
#include "support/random.h"

struct weights *weights_create(struct arena *arena) {
    struct weights *weights = NEW(arena, struct weights);
    weights->by_name.arena = weights->state_by_name.arena = arena;
    return weights;
}

struct node *weight(struct graph *g, struct weight_spec spec) {
    void **slot = map_slot(&g->weights->by_name, spec.name);
    if (!*slot) {
        struct shape shape = {GINC_FIXED, spec.rows, spec.cols};
        struct weight weight = {
            spec,
            g->weights->list.count,
            g->span,
            {spec.name, GINC_WEIGHTS, .shape = shape},
            {arena_printf(g->arena, "%s.grad", spec.name), GINC_GRADIENTS, .shape = shape},
            .role = g->role,
        };
        *slot = arena_copy(g->arena, &weight, sizeof weight);
        PUSH(g->arena, g->weights->list, *slot);
    }
    return leaf(g, &((struct weight *)*slot)->value);
}

struct weight *weight_of(const struct graph *g, const struct node *leaf) {
    return map_get(&g->weights->by_name, leaf->name);
}

static struct storage *find_state(struct graph *g, const char *name, struct shape shape) {
    void **slot = map_slot(&g->weights->state_by_name, name);
    if (!*slot) {
        *slot = arena_copy(g->arena, &(struct storage){name, GINC_STATE, .shape = shape},
                           sizeof(struct storage));
        PUSH(g->arena, g->weights->state, *slot);
    }
    return *slot;
}

struct storage *add_state(struct graph *g, const struct weight *weight, const char *name) {
    return find_state(g, arena_printf(g->arena, "%s.%s", weight->spec.name, name),
                      weight->value.shape);
}

struct storage *add_shared_state(struct graph *g, const char *name) {
    return find_state(g, name, (struct shape){GINC_FIXED, 1, 1});
}

struct graph *build_init_graph(struct diag *diag, struct weights *weights, uint64_t seed) {
    struct graph *g = graph_create(diag, weights, false);
    for (size_t i = 0; i < weights->list.count; i++) {
        struct weight *weight = weights->list.items[i];
        struct weight_spec spec = weight->spec;
        if (weight->pretrained_name || weight->warm_start_name)
            continue;
        set_scope(g, "%s.init", spec.name);
        g->span = weight->span;
        struct node *value = spec.table ? spec.table(g, spec.rows) : constant(g, spec.mean);
        if (spec.init_stddev) {
            struct node *noise = random_normal(g, key(g, spec.name, seed_key(seed, FOR_WEIGHTS)),
                                               weight->value.shape);
            value = multiply_add(g, noise, constant(g, spec.init_stddev), value);
        }
        graph_store(g, &weight->value, value);
    }
    return g;
}
