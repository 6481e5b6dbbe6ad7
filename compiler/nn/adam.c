/* Adam and its family. */
#include "nn/optimizers.h"
#include "support/portable_log.h"

struct scalars {
    struct node *mean_correction, *root_correction, *step, *decay;
    struct node *gradient_step; /* Nadam's */
    const bool *skips_trust;    /* LAMB's, by weight */
};

static struct scalars *find_scalars(struct graph *g, const struct optimizer *optimizer,
                                    struct node *step) {
    struct scalars *scalars = NEW(g->arena, struct scalars);
    struct node *one = constant(g, 1), *first = bias_correction(g, optimizer->beta_1);
    scalars->step = named(g, "corrected_step", divide(g, step, first));
    scalars->mean_correction = named(g, "mean_correction", divide(g, one, first));
    scalars->root_correction =
        named(g, "root_correction",
              divide(g, one, square_root(g, bias_correction(g, optimizer->beta_2))));
    scalars->decay =
        named(g, "decay", multiply_add(g, step, constant(g, optimizer->weight_decay), one));
    return scalars;
}

static const void *begin_adam(struct graph *g, const struct optimizer *optimizer,
                              struct node *step) {
    return find_scalars(g, optimizer, step);
}

static struct node *first_moment(const struct update *u, struct node *gradient) {
    return running_mean(u, "exp_avg", gradient, u->optimizer->beta_1);
}

/* The root of the corrected second moment, plus epsilon. */
static struct node *spread(const struct update *u, struct node *gradient, bool keeps_largest) {
    struct graph *g = u->g;
    const struct scalars *scalars = u->scalars;
    struct node *square = running_square(u, "exp_avg_sq", gradient, u->optimizer->beta_2);
    if (keeps_largest) {
        struct storage *largest = add_state(g, u->weight, "max_exp_avg_sq");
        square = maximum(g, square, leaf(g, largest));
        graph_store(g, largest, square);
    }
    struct node *root = square_root(g, square);
    return multiply_add(g, root, scalars->root_correction, constant(u->g, u->optimizer->epsilon));
}

static struct node *adam_direction(const struct update *u, struct node *gradient) {
    struct node *mean = first_moment(u, gradient);
    return named(u->g, "direction", divide(u->g, mean, spread(u, gradient, u->optimizer->amsgrad)));
}

static struct node *update_adam(const struct update *u) {
    const struct scalars *scalars = u->scalars;
    return step_along(u, adam_direction(u, penalized_gradient(u)), scalars->step);
}

static struct node *update_adamw(const struct update *u) {
    const struct scalars *scalars = u->scalars;
    struct node *direction = adam_direction(u, u->gradient);
    struct node *value = u->decay ? multiply(u->g, u->value, scalars->decay) : u->value;
    return multiply_add(u->g, direction, scalars->step, value);
}

const struct update_rule adam_rule = {.update = update_adam, .begin = begin_adam};

const struct update_rule adamw_rule = {.update = update_adamw, .begin = begin_adam};

static struct node *update_adamax(const struct update *u) {
    struct graph *g = u->g;
    const struct scalars *scalars = u->scalars;
    struct node *gradient = penalized_gradient(u), *mean = first_moment(u, gradient);
    struct storage *peaks = add_state(g, u->weight, "exp_inf");
    struct node *size = maximum(g, gradient, scale(g, gradient, -1));
    size = add(g, size, constant(u->g, u->optimizer->epsilon));
    struct node *peak = maximum(g, size, scale(g, leaf(g, peaks), u->optimizer->beta_2));
    graph_store(g, peaks, peak);
    return step_along(u, divide(g, mean, peak), scalars->step);
}

const struct update_rule adamax_rule = {.update = update_adamax, .begin = begin_adam};

/* beta_1 (1 - 0.96^(momentum_decay t) / 2), where t is `ahead` past the updates done. */
static struct node *nadam_momentum(struct graph *g, const struct optimizer *optimizer,
                                   double ahead) {
    double beta = optimizer->beta_1;
    struct node *t = input(g, &updates_done_port);
    t = add(g, t, constant(g, ahead));
    struct node *fading =
        exponential(g, scale(g, t, optimizer->momentum_decay * portable_log(0.96)));
    struct node *half = constant(g, -beta / 2);
    return multiply_add(g, fading, half, constant(g, beta));
}

static const void *begin_nadam(struct graph *g, const struct optimizer *optimizer,
                               struct node *step) {
    struct scalars *scalars = find_scalars(g, optimizer, step);
    struct node *one = constant(g, 1), *now = nadam_momentum(g, optimizer, 1);
    struct node *next = nadam_momentum(g, optimizer, 2);
    struct storage *products = add_shared_state(g, "mu_product");
    struct node *past = leaf(g, products);
    past = where_less(g, input(g, &updates_done_port), one, one, past);
    struct node *product = flush_tiny(g, multiply(g, past, now), TINY_MEAN);
    struct node *share = multiply(g, step, subtract(g, one, now));
    scalars->gradient_step = named(g, "gradient_step", divide(g, share, subtract(g, one, product)));
    share = multiply(g, step, next);
    scalars->step =
        named(g, "mean_step", divide(g, share, subtract(g, one, multiply(g, product, next))));
    graph_store(g, products, product);
    return scalars;
}

static struct node *update_nadam(const struct update *u) {
    struct graph *g = u->g;
    const struct scalars *scalars = u->scalars;
    struct node *gradient = penalized_gradient(u), *mean = first_moment(u, gradient);
    struct node *change =
        multiply_add(g, mean, scalars->step, multiply(g, gradient, scalars->gradient_step));
    return add(g, u->value, divide(g, change, spread(u, gradient, false)));
}

const struct update_rule nadam_rule = {.update = update_nadam, .begin = begin_nadam};

static const void *begin_lamb(struct graph *g, const struct optimizer *optimizer,
                              struct node *step) {
    struct scalars *scalars = find_scalars(g, optimizer, step);
    scalars->skips_trust =
        match_weights_by_name(g->diag, optimizer->exclude_from_layer_adaptation, g->weights);
    return scalars;
}

static struct node *lamb_direction(const struct update *u) {
    struct graph *g = u->g;
    const struct scalars *scalars = u->scalars;
    struct node *mean = multiply(g, first_moment(u, u->gradient), scalars->mean_correction);
    struct node *direction = divide(g, mean, spread(u, u->gradient, false));
    if (u->decay)
        direction = multiply_add(g, u->value, constant(g, u->decay), direction);
    return named(g, "direction", direction);
}

static struct node *add_rows_to(struct graph *g, struct node *total, struct node *rows) {
    struct node *sum = sum_rows(g, rows);
    return total ? add(g, total, sum) : sum;
}

/* One pass finds the direction and both norms, and a second takes the step. */
static void update_lamb(const struct update *parts, size_t count) {
    struct graph *g = parts->g;
    const struct scalars *scalars = parts->scalars;
    bool uses_trust = !scalars->skips_trust[parts->weight->index];
    struct node **directions = NEW_ARRAY(g->arena, struct node *, count);
    struct node *step = parts->step, *moves = NULL, *sizes = NULL;
    for (size_t i = 0; i < count; i++) {
        directions[i] = lamb_direction(&parts[i]);
        if (uses_trust) {
            struct node *squares = row_squares(g, directions[i], parts[i].value);
            moves = add_rows_to(g, moves, squares);
            sizes = add_rows_to(g, sizes, squares->results[0]);
        }
    }
    if (uses_trust) {
        struct node *zero = constant(g, 0), *one = constant(g, 1);
        struct node *has_both = where_less(g, zero, sizes, moves, zero);
        struct node *top = square_root(g, where_less(g, zero, has_both, sizes, one));
        struct node *bottom = square_root(g, where_less(g, zero, has_both, moves, one));
        step = named(g, "trusted_step", multiply(g, step, divide(g, top, bottom)));
    }
    for (size_t i = 0; i < count; i++)
        graph_store(g, &parts[i].weight->value, step_along(&parts[i], directions[i], step));
}

const struct update_rule lamb_rule = {.begin = begin_lamb, .update_tensor = update_lamb};
