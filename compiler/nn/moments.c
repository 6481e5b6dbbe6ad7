/* What the update rules share. */
#include "nn/optimizers.h"
#include "support/portable_log.h"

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
    struct node *done = input(g, &updates_done_port), *log_beta = constant(g, portable_log(beta));
    return scale(g, exp_minus_one(g, multiply_add(g, done, log_beta, log_beta)), -1);
}
