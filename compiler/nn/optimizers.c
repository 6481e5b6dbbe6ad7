/* The optimizers that are not of Adam's family. */
#include "nn/optimizers.h"

static struct node *with_momentum(const struct update *u, struct node *direction) {
    double momentum = u->optimizer->momentum;
    return momentum ? running_sum(u, "momentum_buffer", direction, momentum, TINY_MEAN) : direction;
}

static struct node *over_root(const struct update *u, struct node *x, struct node *square) {
    struct node *root = square_root(u->g, square);
    return divide(u->g, x, add(u->g, root, constant(u->g, u->optimizer->epsilon)));
}

static struct node *update_sgd(const struct update *u) {
    struct node *gradient = penalized_gradient(u), *direction = with_momentum(u, gradient);
    if (u->optimizer->nesterov)
        direction = multiply_add(u->g, direction, constant(u->g, u->optimizer->momentum), gradient);
    return step_along(u, direction, u->step);
}

const struct update_rule sgd_rule = {.update = update_sgd};

/* State starts at zero, so the accumulator's first value is added on reading. */
static struct node *update_adagrad(const struct update *u) {
    struct node *gradient = penalized_gradient(u);
    struct node *sum = running_sum(u, "sum", multiply(u->g, gradient, gradient), 1, TINY_SQUARE);
    sum = add(u->g, sum, constant(u->g, u->optimizer->initial_accumulator_value));
    return step_along(u, over_root(u, gradient, sum), u->step);
}

const struct update_rule adagrad_rule = {.update = update_adagrad};

static struct node *update_adadelta(const struct update *u) {
    struct graph *g = u->g;
    double rho = u->optimizer->rho;
    struct node *gradient = penalized_gradient(u), *epsilon = constant(u->g, u->optimizer->epsilon);
    struct node *square = add(g, running_square(u, "square_avg", gradient, rho), epsilon);
    struct node *past = add(g, leaf(g, add_state(g, u->weight, "acc_delta")), epsilon);
    struct node *delta = multiply(g, gradient, square_root(g, divide(g, past, square)));
    running_square(u, "acc_delta", delta, rho);
    return step_along(u, delta, u->step);
}

const struct update_rule adadelta_rule = {.update = update_adadelta};

static struct node *update_rmsprop(const struct update *u) {
    struct graph *g = u->g;
    double rho = u->optimizer->rho;
    struct node *gradient = penalized_gradient(u);
    struct node *square = running_square(u, "square_avg", gradient, rho);
    if (u->optimizer->centered) {
        struct node *mean = running_mean(u, "grad_avg", gradient, rho);
        /* Rounding can take a steady gradient's variance below zero. */
        square = relu(g, multiply_add(g, scale(g, mean, -1), mean, square));
    }
    return step_along(u, with_momentum(u, over_root(u, gradient, square)), u->step);
}

const struct update_rule rmsprop_rule = {.update = update_rmsprop};

static struct node *update_lion(const struct update *u) {
    struct graph *g = u->g;
    double beta = u->optimizer->beta_1;
    struct node *past = scale(g, leaf(g, add_state(g, u->weight, "exp_avg")), beta);
    struct node *mixed = multiply_add(g, u->gradient, constant(g, 1 - beta), past);
    struct node *zero = constant(g, 0), *one = constant(g, 1);
    struct node *sign = where_less(g, mixed, zero, constant(g, -1), mixed);
    sign = named(g, "sign", where_less(g, zero, mixed, one, sign));
    running_mean(u, "exp_avg", u->gradient, u->optimizer->beta_2);
    return step_along(u, u->decay ? multiply_add(g, u->value, constant(g, u->decay), sign) : sign,
                      u->step);
}

const struct update_rule lion_rule = {.update = update_lion};

static struct node *ftrl_power(const struct update *u, struct node *sum) {
    double exponent = -u->optimizer->learning_rate_power;
    sum = add(u->g, sum, constant(u->g, u->optimizer->initial_accumulator_value));
    return exponent == 0.5 ? square_root(u->g, sum) : power(u->g, sum, exponent);
}

static const void *begin_ftrl(struct graph *g, const struct optimizer *optimizer,
                              struct node *step) {
    (void)optimizer;
    struct node *one = constant(g, 1), *zero = constant(g, 0), *rate = scale(g, step, -1);
    return named(g, "inverse_rate", divide(g, one, where_less(g, zero, rate, rate, one)));
}

/* The rule divides by the rate, so at a rate of zero everything stays as it is. */
static struct node *unless_still(const struct update *u, struct node *changed, struct node *old) {
    return where_less(u->g, u->step, constant(u->g, 0), changed, old);
}

static struct node *update_ftrl(const struct update *u) {
    struct graph *g = u->g;
    const struct optimizer *optimizer = u->optimizer;
    struct node *inverse_rate = (struct node *)u->scalars, *value = u->value;
    struct storage *sums = add_state(g, u->weight, "accumulator");
    struct storage *linears = add_state(g, u->weight, "linear");
    struct node *old_sum = leaf(g, sums), *old_linear = leaf(g, linears);
    if (u->decay)
        value = step_along(u, scale(g, value, u->decay), u->step);

    struct node *sum = multiply_add(g, u->gradient, u->gradient, old_sum);
    struct node *before = ftrl_power(u, old_sum), *after = ftrl_power(u, sum);
    struct node *shrinkage = constant(g, 2 * optimizer->l2_shrinkage_regularization_strength);
    struct node *pull = multiply_add(g, subtract(g, before, after), inverse_rate, shrinkage);
    struct node *linear = multiply_add(g, pull, value, add(g, old_linear, u->gradient));
    linear = named(g, "linear", flush_tiny(g, linear, TINY_MEAN));
    graph_store(g, sums, unless_still(u, sum, old_sum));
    graph_store(g, linears, unless_still(u, linear, old_linear));

    struct node *l1 = constant(u->g, u->optimizer->l1_regularization_strength);
    struct node *lowest = constant(g, -l1->constant);
    struct node *clamped = maximum(g, where_less(g, linear, l1, linear, l1), lowest);
    struct node *l2 = constant(g, 2 * optimizer->l2_regularization_strength);
    struct node *curve =
        multiply_add(g, add(g, after, constant(u->g, u->optimizer->beta)), inverse_rate, l2);
    return unless_still(u, divide(g, subtract(g, clamped, linear), curve), u->value);
}

const struct update_rule ftrl_rule = {
    .update = update_ftrl, .begin = begin_ftrl, .forgets_weights = true};
