/* The graph of an update: the rate, clipping and decay around an optimizer's own rule. */
#include "library/optimizers.h"
#include "support/portable_log.h"

enum { MOST_PARTS = 3 };

struct node *running_sum(const struct update *u, const char *name, struct node *x, double keep,
                         double tiny) {
    struct graph *g = u->g;
    struct storage *state = add_state(g, u->weight, name);
    struct node *old = leaf(g, state);
    struct node *sum = flush_tiny(g, multiply_add(g, old, constant(g, keep), x), tiny);
    graph_store(g, state, sum);
    return named(g, name, sum);
}

struct node *running_mean(const struct update *u, const char *name, struct node *x, double keep) {
    return running_sum(u, name, scale(u->g, x, 1 - keep), keep, TINY_MEAN);
}

struct node *running_square(const struct update *u, const char *name, struct node *x, double keep) {
    return running_sum(u, name, scale(u->g, multiply(u->g, x, x), 1 - keep), keep, TINY_SQUARE);
}

struct node *penalized_gradient(const struct update *u) {
    const double tiny_weight = 1e-12; /* an unused row falls to zero, and this gets squared */
    if (!u->decay)
        return u->gradient;
    struct node *value = flush_tiny(u->g, u->value, tiny_weight);
    return multiply_add(u->g, value, constant(u->g, u->decay), u->gradient);
}

struct node *step_along(const struct update *u, struct node *direction, struct node *step) {
    return multiply_add(u->g, direction, step, u->value);
}

struct node *bias_correction(struct graph *g, double beta) {
    if (beta == 0)
        return constant(g, 1);
    struct node *done = input(g, GINC_UPDATES_DONE), *log_beta = constant(g, portable_log(beta));
    return scale(g, exp_minus_one(g, multiply_add(g, done, log_beta, log_beta)), -1);
}

static bool *match_patterns(const struct graph *g, const struct object *optimizer,
                            const char *name) {
    bool *is_matched = NEW_ARRAY(g->arena, bool, g->weights->list.count);
    match_weight_names(g->diag, arg_items(g->arena, optimizer, name), g->weights, is_matched);
    return is_matched;
}

/* Returns each weight's update, by its place in the list. */
static struct update *list_updates(struct update shared) {
    const struct graph *g = shared.g;
    const bool *is_excluded = match_patterns(g, shared.optimizer, "exclude_from_weight_decay");
    const bool *is_included = match_patterns(g, shared.optimizer, "include_in_weight_decay");
    struct update *updates = NEW_ARRAY(g->arena, struct update, g->weights->list.count);
    for (size_t i = 0; i < g->weights->list.count; i++) {
        updates[i] = shared;
        updates[i].weight = g->weights->list.items[i];
        if (is_included[i] || !(is_excluded[i] || updates[i].weight->spec.is_vector))
            updates[i].decay = arg_real(shared.optimizer, "weight_decay");
    }
    return updates;
}

static void read_weight(struct update *u, struct node *clip) {
    set_scope(u->g, "%s.update", u->weight->spec.name);
    u->value = leaf(u->g, &u->weight->value);
    u->gradient = leaf(u->g, &u->weight->gradient);
    if (clip)
        u->gradient = named(u->g, "clipped", multiply(u->g, u->gradient, clip));
}

static void update_weight(const struct optimizer_hooks *hooks, struct update *u,
                          struct node *clip) {
    struct weight_spec spec = u->weight->spec;
    if (hooks->update) {
        read_weight(u, clip);
        graph_store(u->g, &u->weight->value, hooks->update(u));
    } else if (spec.part == 0) {
        struct update parts[MOST_PARTS];
        size_t count = 0;
        for (; count < (spec.parts ? spec.parts : 1); u++) {
            if (count && !equal(stored_name(u->weight), spec.joined_name))
                continue;
            parts[count] = *u;
            read_weight(&parts[count++], clip);
        }
        hooks->update_tensor(parts, count);
    }
}

/* Undoes the loss scale, and clips. Null if there is neither to do. */
static struct node *gradient_factor(struct graph *g, double max_norm, struct node *current_scale) {
    if (max_norm == 0)
        return current_scale ? named(g, "unscale", divide(g, constant(g, 1), current_scale)) : NULL;
    struct node *limit = constant(g, max_norm), *norm = input(g, GINC_GRADIENT_NORM);
    struct node *scaled_limit = current_scale ? multiply(g, limit, current_scale) : limit;
    return named(g, "clip", divide(g, limit, maximum(g, norm, scaled_limit)));
}

struct graph *build_update(const struct experiment *experiment, struct weights *weights) {
    const struct object *root = experiment->train, *optimizer = arg_object(root, "optimizer");
    const struct object *schedule = arg_object(root, "schedule");
    const struct optimizer_hooks *hooks = HOOKS(optimizer, optimizer);
    struct graph *g = graph_create(experiment->diag, weights, true);
    if (hooks->forgets_weights && (experiment->pretrained || experiment->warm_folder))
        diag_warning(g->diag, arg_span(root, "optimizer"), NULL,
                     "%s rebuilds each weight from its gradients, so its first step all but "
                     "erases the loaded ones",
                     optimizer->configurable->name);
    g->scope = "step";
    g->span = arg_span(root, "learning_rate");
    struct node *rate =
        HOOKS(schedule, schedule)->rate(g, schedule, arg_real(root, "learning_rate"));
    g->outputs[GINC_LEARNING_RATE] = named(g, "learning_rate", rate);
    struct node *current_scale = g->outputs[GINC_LOSS_SCALE] = loss_scale(g, experiment);
    struct node *clip = gradient_factor(g, arg_real(root, "max_grad_norm"), current_scale);
    struct update shared = {g, optimizer, named(g, "step", scale(g, rate, -1))};
    shared.scalars = hooks->begin ? hooks->begin(g, optimizer, shared.step) : NULL;
    g->span = optimizer->span;
    if (experiment->settings.scales_dynamically) {
        adjust_loss_scale(g, current_scale, input(g, GINC_GRADIENT_NORM));
        g->guard = input(g, GINC_GRADIENT_NORM);
    }
    struct update *updates = list_updates(shared);
    for (size_t i = 0; i < weights->list.count; i++)
        if (!updates[i].weight->value.is_frozen)
            update_weight(hooks, &updates[i], clip);
    return g;
}
