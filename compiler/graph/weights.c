#include "graph/weights.h"

struct weights *weights_create(struct arena *arena) {
    struct weights *weights = NEW(arena, struct weights);
    weights->by_name.arena = weights->state_by_name.arena = arena;
    return weights;
}

struct node *weight(struct graph *g, struct weight_spec spec) {
    void **slot = map_slot(&g->weights->by_name, spec.name);
    if (!*slot) {
        struct shape shape = fixed_shape(spec.rows, spec.cols);
        struct weight weight = {
            .spec = spec,
            .index = g->weights->list.count,
            .span = g->span,
            .value = {.name = spec.name, .place = GINC_WEIGHTS, .shape = shape},
            .gradient = {.name = arena_printf(g->arena, "%s.grad", spec.name),
                         .place = GINC_GRADIENTS,
                         .shape = shape},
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
        *slot = arena_copy(g->arena,
                           &(struct storage){.name = name, .place = GINC_STATE, .shape = shape},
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
    return find_state(g, name, fixed_shape(1, 1));
}
