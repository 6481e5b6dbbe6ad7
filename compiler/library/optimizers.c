/* Update rules, as graph code. They follow PyTorch. */
#include "library/library.h"

/* State that decays towards zero would turn subnormal, which is slow, so it is cut off first. Both
 * bounds are far below anything that could move a weight. */
static const double tiny_mean = 1e-30, tiny_square = 1e-37;

/* ln x for 0 < x <= 1, by arithmetic alone: libm's last bit varies, and this reaches the weights.
 */
static double portable_log(double x) {
    double halvings = 0, sum = 0;
    while (x < 0.5) {
        x *= 2;
        halvings++;
    }
    double s = (x - 1) / (x + 1);
    for (int odd = 41; odd > 0; odd -= 2)
        sum = sum * s * s + 2.0 / odd;
    return s * sum - halvings * 0.6931471805599453;
}

/* 1 - beta^t, where t counts this update. */
static struct node *bias_correction(struct graph *g, double beta) {
    if (beta == 0)
        return constant(g, 1);
    struct node *done = input(g, GINC_UPDATES_DONE), *log_beta = constant(g, portable_log(beta));
    return scale(g, exp_minus_one(g, multiply_add(g, done, log_beta, log_beta)), -1);
}

struct adam_scalars {
    struct node *step, *root_correction, *decay;
};

static const void *begin_adamw(struct graph *g, const struct object *optimizer, struct node *rate) {
    struct adam_scalars *scalars = NEW(g->arena, struct adam_scalars);
    struct node *one = constant(g, 1), *downhill = scale(g, rate, -1);
    scalars->step =
        named(g, "step", divide(g, downhill, bias_correction(g, arg_real(optimizer, "beta_1"))));
    scalars->root_correction =
        named(g, "root_correction",
              divide(g, one, square_root(g, bias_correction(g, arg_real(optimizer, "beta_2")))));
    scalars->decay =
        named(g, "decay",
              multiply_add(g, downhill, constant(g, arg_real(optimizer, "weight_decay")), one));
    return scalars;
}

/* beta * old + (1 - beta) * x */
static struct node *running_mean(struct graph *g, struct storage *state, struct node *x,
                                 double beta, double tiny) {
    struct node *share = scale(g, x, 1 - beta), *old = leaf(g, state);
    struct node *mean = flush_tiny(g, multiply_add(g, old, constant(g, beta), share), tiny);
    graph_store(g, state, mean);
    return mean;
}

static void update_adamw(struct graph *g, const struct object *optimizer, const void *shared,
                         struct weight *weight, struct node *gradient) {
    const struct adam_scalars *scalars = shared;
    struct node *mean = running_mean(g, add_state(g, weight, "exp_avg"), gradient,
                                     arg_real(optimizer, "beta_1"), tiny_mean);
    struct node *squared = multiply(g, gradient, gradient);
    struct node *square = running_mean(g, add_state(g, weight, "exp_avg_sq"), squared,
                                       arg_real(optimizer, "beta_2"), tiny_square);
    struct node *root = square_root(g, named(g, "square", square));
    struct node *spread = multiply_add(g, root, scalars->root_correction,
                                       constant(g, arg_real(optimizer, "epsilon")));
    struct node *direction = named(g, "direction", divide(g, named(g, "mean", mean), spread));
    struct node *value = leaf(g, &weight->value);
    if (!weight->spec.is_vector && arg_real(optimizer, "weight_decay") > 0)
        value = multiply(g, value, scalars->decay);
    graph_store(g, &weight->value, multiply_add(g, direction, scalars->step, value));
}

const struct configurable adamw = {
    .name = "AdamW",
    .type = TYPE_OPTIMIZER,
    .hooks = &(const struct optimizer_hooks){begin_adamw, update_adamw},
    .doc = "Adam, with decay applied to the weights rather than to the gradient.",
    .params =
        (const struct param[]){
            {"beta_1", TYPE_FLOAT, "0.9", "[0, 1)", .doc = "Decay of the gradient's running mean."},
            {"beta_2", TYPE_FLOAT, "0.999", "[0, 1)", .doc = "Decay of its running square."},
            {"epsilon", TYPE_FLOAT, "1e-8", "[1e-18, 1e30]",
             .doc = "Added to the root of that square."},
            {"weight_decay", TYPE_FLOAT, "0.01", "[0, 1e30]",
             .doc = "Shrinkage for each unit of learning rate. Never on norms or biases."},
            {0},
        },
};
