/* layers.h: the gin names from which users compose models. Each is a function from one tensor to
 * the next, which is a row for each token, or after pooling one for each example. */
#pragma once

#include "library/models.h"
#include "models/layers.h"

extern const struct configurable serial, residual, repeat, parallel, embedding, learned_positions,
    sinusoidal_positions, rotary_positions, dense_layer, feed_forward, gated_feed_forward,
    layer_norm_layer, rms_norm_layer, dropout_layer, activation_layer, pooling, attention_layer,
    fourier_layer, fractional_fourier, linear_mixing, random_mixing;

/* One use of a layer. */
struct site {
    struct graph *g;
    const struct experiment *experiment;
    const struct object *layer;
    const char *path;  /* of its weights */
    const char *scope; /* of its ops; it differs where weights are shared */
};

struct layer_hooks {
    struct model_hooks model; /* if it can be a whole one */
    /* After an error any node will do. `x` is null only for a layer that can start a model. */
    struct node *(*build)(struct site site, struct node *x);
    bool needs_tokens;
    enum mixer_kind mixer;
};

/* The rows that the task's head takes. */
struct node *encode_composed(struct graph *g, const struct experiment *experiment);
/* Of a layer that is a mixer, or of None. */
struct mixer read_mixer(const struct object *layer);

bool prepare_composed(struct experiment *experiment, struct object *model);

/* The site of a layer inside another. As in Keras, it is named for its kind, with a number if it is
 * not the first there. `counts` keeps track of that. */
struct site inner_site(struct site outer, const struct object *layer, struct map *counts);
struct node *apply_layer(struct site site, struct node *x);

/* Gives the ops that follow the site's name and place. */
static inline struct graph *enter(struct site site) {
    site.g->scope = site.scope;
    site.g->span = site.layer->span;
    return site.g;
}

static inline const char *module_in(struct site site, const char *name) {
    return arena_printf(site.g->arena, "%s.%s", site.path, name);
}

#define NO_PARAMS                                                                                  \
    (const struct param[]) {                                                                       \
        { 0 }                                                                                      \
    }
