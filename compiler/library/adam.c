/* Adam and its family. */
#include "library/optimizers.h"
#include "support/portable_log.h"

struct scalars {
    struct node *mean_correction, *root_correction, *step, *decay;
    struct node *gradient_step; /* Nadam's */
    const bool *skips_trust;    /* LAMB's, by weight */
};

static struct scalars *find_scalars(struct graph *g, const struct object *optimizer,
                                    struct node *step) {
    struct scalars *scalars = NEW(g->arena, struct scalars);
    struct node *one = constant(g, 1), *first = bias_correction(g, arg_real(optimizer, "beta_1"));
    scalars->step = named(g, "corrected_step", divide(g, step, first));
    scalars->mean_correction = named(g, "mean_correction", divide(g, one, first));
    scalars->root_correction =
        named(g, "root_correction",
              divide(g, one, square_root(g, bias_correction(g, arg_real(optimizer, "beta_2")))));
    scalars->decay = named(
        g, "decay", multiply_add(g, step, constant(g, arg_real(optimizer, "weight_decay")), one));
    return scalars;
}

static const void *begin_adam(struct graph *g, const struct object *optimizer, struct node *step) {
    return find_scalars(g, optimizer, step);
}

static struct node *first_moment(const struct update *u, struct node *gradient) {
    return running_mean(u, "exp_avg", gradient, arg_real(u->optimizer, "beta_1"));
}

/* The root of the corrected second moment, plus epsilon. */
static struct node *spread(const struct update *u, struct node *gradient, bool keeps_largest) {
    struct graph *g = u->g;
    const struct scalars *scalars = u->scalars;
    struct node *square =
        running_square(u, "exp_avg_sq", gradient, arg_real(u->optimizer, "beta_2"));
    if (keeps_largest) {
        struct storage *largest = add_state(g, u->weight, "max_exp_avg_sq");
        square = maximum(g, square, leaf(g, largest));
        graph_store(g, largest, square);
    }
    struct node *root = square_root(g, square);
    return multiply_add(g, root, scalars->root_correction, setting(u, "epsilon"));
}

static struct node *adam_direction(const struct update *u, struct node *gradient) {
    struct node *mean = first_moment(u, gradient);
    return named(u->g, "direction",
                 divide(u->g, mean, spread(u, gradient, arg_int(u->optimizer, "amsgrad"))));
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

// clang-format off
#define MOMENT_PARAMS(epsilon)                                                                     \
    {"beta_1", TYPE_FLOAT, "0.9", "[0, 1)", .doc = "Decay of the gradient's running mean."},       \
    {"beta_2", TYPE_FLOAT, "0.999", "[0, 1)", .doc = "Decay of its running square."},              \
    EPSILON_PARAM(epsilon, "Added to the root of that square.")
#define AMSGRAD_PARAM {"amsgrad", TYPE_BOOL, "False", .doc = "Use the largest such square so far."}
// clang-format on

const struct configurable adam = {
    .name = "Adam",
    .type = TYPE_OPTIMIZER,
    .hooks = &(const struct optimizer_hooks){update_adam, begin_adam},
    .doc = "Divides the gradient's running mean by the root of its running square.",
    .params = (const struct param[]){MOMENT_PARAMS("1e-8"), AMSGRAD_PARAM, PENALTY_PARAMS, {0}},
};

const struct configurable adamw = {
    .name = "AdamW",
    .type = TYPE_OPTIMIZER,
    .hooks = &(const struct optimizer_hooks){update_adamw, begin_adam},
    .doc = "Adam, with decay applied to the weights rather than to the gradient.",
    .params =
        (const struct param[]){MOMENT_PARAMS("1e-8"), AMSGRAD_PARAM, SHRINKAGE_PARAMS("0.01"), {0}},
};

static struct node *update_adamax(const struct update *u) {
    struct graph *g = u->g;
    const struct scalars *scalars = u->scalars;
    struct node *gradient = penalized_gradient(u), *mean = first_moment(u, gradient);
    struct storage *peaks = add_state(g, u->weight, "exp_inf");
    struct node *size = maximum(g, gradient, scale(g, gradient, -1));
    size = add(g, size, setting(u, "epsilon"));
    struct node *peak =
        maximum(g, size, scale(g, leaf(g, peaks), arg_real(u->optimizer, "beta_2")));
    graph_store(g, peaks, peak);
    return step_along(u, divide(g, mean, peak), scalars->step);
}

const struct configurable adamax = {
    .name = "Adamax",
    .type = TYPE_OPTIMIZER,
    .hooks = &(const struct optimizer_hooks){update_adamax, begin_adam},
    .doc = "Adam, dividing by the gradient's largest recent size.",
    .params =
        (const struct param[]){
            {"beta_1", TYPE_FLOAT, "0.9", "[0, 1)", .doc = "Decay of the gradient's running mean."},
            {"beta_2", TYPE_FLOAT, "0.999", "[0, 1)", .doc = "Decay of its largest size."},
            EPSILON_PARAM("1e-8", "Added to each size."),
            PENALTY_PARAMS,
            {0},
        },
};

/* beta_1 (1 - 0.96^(momentum_decay t) / 2), where t is `ahead` past the updates done. */
static struct node *nadam_momentum(struct graph *g, const struct object *optimizer, double ahead) {
    double beta = arg_real(optimizer, "beta_1");
    struct node *t = input(g, GINC_UPDATES_DONE);
    t = add(g, t, constant(g, ahead));
    struct node *fading =
        exponential(g, scale(g, t, arg_real(optimizer, "momentum_decay") * portable_log(0.96)));
    struct node *half = constant(g, -beta / 2);
    return multiply_add(g, fading, half, constant(g, beta));
}

static const void *begin_nadam(struct graph *g, const struct object *optimizer, struct node *step) {
    struct scalars *scalars = find_scalars(g, optimizer, step);
    struct node *one = constant(g, 1), *now = nadam_momentum(g, optimizer, 1);
    struct node *next = nadam_momentum(g, optimizer, 2);
    struct storage *products = add_shared_state(g, "mu_product");
    struct node *past = leaf(g, products);
    past = where_less(g, input(g, GINC_UPDATES_DONE), one, one, past);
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

const struct configurable nadam = {
    .name = "Nadam",
    .type = TYPE_OPTIMIZER,
    .hooks = &(const struct optimizer_hooks){update_nadam, begin_nadam},
    .doc = "Adam with Nesterov's momentum.",
    .params =
        (const struct param[]){
            MOMENT_PARAMS("1e-8"),
            {"momentum_decay", TYPE_FLOAT, "0.004", "[0, 1e6]",
             .doc = "How fast the momentum rises from half of `beta_1`. Keras has 1."},
            PENALTY_PARAMS,
            {0},
        },
};

static const void *begin_lamb(struct graph *g, const struct object *optimizer, struct node *step) {
    struct scalars *scalars = find_scalars(g, optimizer, step);
    bool *is_excluded = NEW_ARRAY(g->arena, bool, g->weights->list.count);
    match_weight_names(g->diag, arg_items(g->arena, optimizer, "exclude_from_layer_adaptation"),
                       g->weights, is_excluded);
    scalars->skips_trust = is_excluded;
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

const struct configurable lamb = {
    .name = "Lamb",
    .type = TYPE_OPTIMIZER,
    .hooks = &(const struct optimizer_hooks){.begin = begin_lamb, .update_tensor = update_lamb},
    .doc = "AdamW, with each tensor's step scaled to that tensor's norm, as in optax.",
    .params =
        (const struct param[]){
            MOMENT_PARAMS("1e-6"),
            DECAY_PARAMS("0.0", "This times the weight is added to the step before it is scaled."),
            {"exclude_from_layer_adaptation", TYPE_STRING | TYPE_OR_LIST | TYPE_NONE, "None",
             .doc = "Likewise, for weights whose steps are not scaled. Model Garden has "
                    "`['LayerNorm', 'bias']`."},
            {0},
        },
};
