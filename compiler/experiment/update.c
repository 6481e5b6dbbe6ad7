/* The graph of an update: the rate, the loss scale, clipping and decay around an optimizer's own
 * rule. */
#include "experiment/experiment.h"

enum { FIRST_SCALE = 1 << 15, STEPS_TO_DOUBLE = 2000 };

/* The scale is graph code, so it never leaves the device. */
struct node *loss_scale(struct graph *g, const struct experiment *experiment) {
    if (!experiment->settings.scales_dynamically) {
        double scale = experiment->loss_scale;
        return scale ? named(g, "loss_scale", copy(g, constant(g, scale), (struct shape){0}))
                     : NULL;
    }
    struct node *stored = leaf(g, add_shared_state(g, "loss_scale")), *one = constant(g, 1);
    struct node *first = constant(g, FIRST_SCALE); /* state starts at zero */
    return named(g, "current_scale", where_less(g, stored, one, first, stored));
}

/* Stores a dynamic scale's next value, given the norm of the gradient that `current` gave. */
static void adjust_loss_scale(struct graph *g, struct node *current, struct node *norm) {
    const double largest_scale = 0x1p100;
    struct storage *streak = add_shared_state(g, "loss_scale.finite_steps");
    struct node *zero = constant(g, 0), *one = constant(g, 1), *due = constant(g, STEPS_TO_DOUBLE);
    struct node *largest = constant(g, largest_scale);
    struct node *steps = add(g, leaf(g, streak), one), *doubled = scale(g, current, 2);
    doubled = where_less(g, current, largest, doubled, current);
    struct node *grown = where_less(g, steps, due, current, doubled);
    struct node *halved = maximum(g, scale(g, current, 0.5), one);
    graph_store(g, streak, where_finite(g, norm, where_less(g, steps, due, steps, zero), zero));
    graph_store(g, add_shared_state(g, "loss_scale"), where_finite(g, norm, grown, halved));
}

/* Returns each weight's update, by its place in the list. */
static struct update *list_updates(struct update shared) {
    const struct graph *g = shared.g;
    const bool *is_excluded =
        match_weights_by_name(g->diag, shared.optimizer->exclude_from_weight_decay, g->weights);
    const bool *is_included =
        match_weights_by_name(g->diag, shared.optimizer->include_in_weight_decay, g->weights);
    struct update *updates = NEW_ARRAY(g->arena, struct update, g->weights->list.count);
    for (size_t i = 0; i < g->weights->list.count; i++) {
        updates[i] = shared;
        updates[i].weight = g->weights->list.items[i];
        if (shared.optimizer->decays_vectors || is_included[i] ||
            !(is_excluded[i] || updates[i].weight->spec.is_vector))
            updates[i].decay = shared.optimizer->weight_decay;
    }
    return updates;
}

static void read_weight(struct update *u, struct node *clip) {
    set_scope(u->g, "%s.update", u->weight->spec.name);
    u->value = leaf(u->g, &u->weight->value);
    u->gradient = leaf(u->g, &u->weight->gradient);
    if (clip)
        u->gradient = named(u->g, "clipped", multiply(u->g, u->gradient, clip));
    if (!u->optimizer->max_delta)
        return;
    struct node *most = constant(u->g, u->optimizer->max_delta);
    struct node *x = maximum(u->g, u->gradient, constant(u->g, -u->optimizer->max_delta));
    u->gradient = named(u->g, "clamped", where_less(u->g, most, x, most, x));
}

static void update_weight(const struct update_rule *rule, struct update *u, struct node *clip) {
    struct weight_spec spec = u->weight->spec;
    if (rule->update) {
        read_weight(u, clip);
        graph_store(u->g, &u->weight->value, rule->update(u));
    } else if (spec.part == 0) {
        size_t count = 0, total = spec.parts ? spec.parts : 1;
        struct update *parts = NEW_ARRAY(u->g->arena, struct update, total);
        for (; count < total; u++) {
            if (count && !equal(stored_name(u->weight), spec.joined_name))
                continue;
            parts[count] = *u;
            read_weight(&parts[count++], clip);
        }
        set_scope(parts->g, "%s.update", stored_name(parts->weight));
        rule->update_tensor(parts, count);
    }
}

/* Undoes the loss scale, and clips. Null if there is neither to do. */
static struct node *gradient_factor(struct graph *g, double max_norm, struct node *current_scale) {
    if (max_norm == 0)
        return current_scale ? named(g, "unscale", divide(g, constant(g, 1), current_scale)) : NULL;
    struct node *limit = constant(g, max_norm), *norm = input(g, &gradient_norm_port);
    struct node *scaled_limit = current_scale ? multiply(g, limit, current_scale) : limit;
    return named(g, "clip", divide(g, limit, maximum(g, norm, scaled_limit)));
}

struct graph *build_update(const struct experiment *experiment, struct weights *weights) {
    const struct optimizer *optimizer = &experiment->optimizer;
    const struct update_rule *rule = optimizer->rule;
    struct graph *g = graph_create(experiment->diag, weights, true);
    if (rule->forgets_weights && (experiment->pretrained || experiment->warm_start.folder))
        diag_warning(g->diag, optimizer->span, NULL,
                     "%s rebuilds each weight from its gradients, so its first step all but "
                     "erases the loaded ones",
                     optimizer->name);
    g->scope = "step";
    g->span = experiment->schedule.span;
    struct node *rate = experiment->schedule.build(g, &experiment->schedule);
    add_output(g, "learning_rate", named(g, "learning_rate", rate));
    struct node *current_scale = loss_scale(g, experiment);
    if (current_scale)
        add_output(g, "loss_scale", current_scale);
    struct node *clip = gradient_factor(g, experiment->max_grad_norm, current_scale);
    struct update shared = {
        .g = g, .optimizer = optimizer, .step = named(g, "step", scale(g, rate, -1))};
    shared.scalars = rule->begin ? rule->begin(g, optimizer, shared.step) : NULL;
    g->span = optimizer->span;
    if (experiment->settings.scales_dynamically) {
        adjust_loss_scale(g, current_scale, input(g, &gradient_norm_port));
        g->guard = input(g, &gradient_norm_port);
    }
    struct update *updates = list_updates(shared);
    for (size_t i = 0; i < weights->list.count; i++)
        if (!updates[i].weight->value.is_frozen)
            update_weight(rule, &updates[i], clip);
    return g;
}
