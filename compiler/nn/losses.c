#include "nn/losses.h"

#include "ops/ops.h"

#include <math.h>

static const double epsilon = 1e-7;

static struct node *plus(struct graph *g, struct node *x, double number) {
    return add(g, x, constant(g, number));
}

static struct node *one_minus(struct graph *g, struct node *x) {
    return subtract(g, constant(g, 1), x);
}

static struct node *square(struct graph *g, struct node *x) {
    return multiply(g, x, x);
}

static struct node *absolute(struct graph *g, struct node *x) {
    return maximum(g, x, scale(g, x, -1));
}

static struct node *at_least(struct graph *g, struct node *x, double floor) {
    return maximum(g, x, constant(g, floor));
}

static struct node *clamp(struct graph *g, struct node *x, double floor, double ceiling) {
    struct node *top = constant(g, ceiling);
    return where_less(g, top, x, top, at_least(g, x, floor));
}

static struct node *softplus(struct graph *g, struct node *x) {
    struct node *tail = logarithm(g, plus(g, exponential(g, scale(g, absolute(g, x), -1)), 1));
    return add(g, relu(g, x), tail);
}

static struct node *mean(struct graph *g, struct node *x) {
    return x->shape.cols == 1 ? x : scale(g, sum_columns(g, x), 1 / (double)x->shape.cols);
}

/* The log of the sum of exponentials is any class's cross-entropy plus that class's logit. */
static struct node *log_softmax(struct graph *g, struct node *x) {
    struct node *labels = input(g, &labels_port);
    struct node *own = sum_columns(g, multiply(g, x, one_hot(g, labels, x->shape.cols)));
    return subtract(g, x, add(g, own, cross_entropy(g, x, labels)));
}

static struct node *margin_shortfall(struct graph *g, struct node *x, struct node *y) {
    return relu(g, one_minus(g, multiply(g, x, plus(g, scale(g, y, 2), -1))));
}

#define LOSS(name)                                                                                 \
    struct node *name(struct graph *g, __attribute__((unused)) const struct objective *loss,       \
                      struct node *x, struct node *y)

LOSS(squared_error_loss) {
    return mean(g, square(g, subtract(g, x, y)));
}

LOSS(absolute_error_loss) {
    return mean(g, absolute(g, subtract(g, x, y)));
}

LOSS(percentage_error_loss) {
    struct node *error = absolute(g, subtract(g, x, y));
    return scale(g, mean(g, divide(g, error, at_least(g, absolute(g, y), epsilon))), 100);
}

LOSS(logarithmic_error_loss) {
    struct node *own = logarithm(g, plus(g, at_least(g, x, epsilon), 1));
    return mean(g, square(g, subtract(g, own, logarithm(g, plus(g, at_least(g, y, epsilon), 1)))));
}

LOSS(huber_loss) {
    double delta = loss->delta;
    struct node *error = absolute(g, subtract(g, x, y)), *near = scale(g, square(g, error), 0.5);
    struct node *far = plus(g, scale(g, error, delta), -delta * delta / 2);
    return mean(g, where_less(g, constant(g, delta), error, far, near));
}

LOSS(log_cosh_loss) {
    struct node *error = subtract(g, x, y);
    return mean(g, plus(g, add(g, error, softplus(g, scale(g, error, -2))), -M_LN2));
}

LOSS(poisson_loss) {
    struct node *rate = exponential(g, x);
    return mean(g, subtract(g, rate, multiply(g, y, logarithm(g, plus(g, rate, epsilon)))));
}

static struct node *unit_length(struct graph *g, struct node *x) {
    return divide(g, x, square_root(g, at_least(g, sum_columns(g, square(g, x)), 1e-12)));
}

LOSS(cosine_loss) {
    struct node *direction = unit_length(g, x);
    return scale(g, sum_columns(g, multiply(g, direction, unit_length(g, y))), -1);
}

LOSS(categorical_loss) {
    if (y->op->kind == OP_LEAF) /* not smoothed */
        return cross_entropy(g, x, input(g, &labels_port));
    return scale(g, sum_columns(g, multiply(g, y, log_softmax(g, x))), -1);
}

LOSS(categorical_focal_loss) {
    struct node *q = clamp(g, exponential(g, log_softmax(g, x)), epsilon, 1 - epsilon);
    struct node *weights = multiply(g, y, power(g, one_minus(g, q), loss->gamma));
    return scale(g, sum_columns(g, multiply(g, weights, logarithm(g, q))), -loss->alpha);
}

LOSS(categorical_hinge_loss) {
    struct node *rival = row_max(g, multiply(g, one_minus(g, y), x));
    return relu(g, plus(g, subtract(g, rival, sum_columns(g, multiply(g, y, x))), 1));
}

LOSS(kl_divergence_loss) {
    struct node *q = clamp(g, exponential(g, log_softmax(g, x)), epsilon, 1),
                *p = clamp(g, y, epsilon, 1);
    return sum_columns(g, multiply(g, p, logarithm(g, divide(g, p, q))));
}

static struct node *binary_terms(struct graph *g, struct node *x, struct node *y) {
    struct node *soft = softplus(g, x);
    return subtract(g, soft, multiply(g, x, y));
}

LOSS(binary_loss) {
    return mean(g, binary_terms(g, x, y));
}

LOSS(binary_focal_loss) {
    struct node *p = exponential(g, scale(g, softplus(g, scale(g, x, -1)), -1));
    struct node *both = add(g, y, p), *miss = subtract(g, both, scale(g, multiply(g, y, p), 2));
    struct node *weights = power(g, miss, loss->gamma);
    double alpha = loss->alpha;
    if (loss->apply_class_balancing)
        weights = multiply(g, weights, plus(g, scale(g, y, 2 * alpha - 1), 1 - alpha));
    return mean(g, multiply(g, weights, binary_terms(g, x, y)));
}

LOSS(hinge_loss) {
    return mean(g, margin_shortfall(g, x, y));
}

LOSS(squared_hinge_loss) {
    return mean(g, square(g, margin_shortfall(g, x, y)));
}
