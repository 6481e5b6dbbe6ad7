/* Keras's losses, as graph code. Each takes the model's outputs x and the targets y, and gives one
 * loss for each example. */
#include "library/losses.h"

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
    struct node *labels = input(g, GINC_LABELS);
    struct node *own = sum_columns(g, multiply(g, x, one_hot(g, labels, x->shape.cols)));
    return subtract(g, x, add(g, own, cross_entropy(g, x, labels)));
}

static struct node *margin_shortfall(struct graph *g, struct node *x, struct node *y) {
    return relu(g, one_minus(g, multiply(g, x, plus(g, scale(g, y, 2), -1))));
}

#define LOSS(name)                                                                                 \
    static struct node *name(struct graph *g, __attribute__((unused)) const struct object *loss,   \
                             struct node *x, struct node *y)

LOSS(squared_error) {
    return mean(g, square(g, subtract(g, x, y)));
}

LOSS(absolute_error) {
    return mean(g, absolute(g, subtract(g, x, y)));
}

LOSS(percentage_error) {
    struct node *error = absolute(g, subtract(g, x, y));
    return scale(g, mean(g, divide(g, error, at_least(g, absolute(g, y), epsilon))), 100);
}

LOSS(logarithmic_error) {
    struct node *own = logarithm(g, plus(g, at_least(g, x, epsilon), 1));
    return mean(g, square(g, subtract(g, own, logarithm(g, plus(g, at_least(g, y, epsilon), 1)))));
}

LOSS(huber) {
    double delta = arg_real(loss, "delta");
    struct node *error = absolute(g, subtract(g, x, y)), *near = scale(g, square(g, error), 0.5);
    struct node *far = plus(g, scale(g, error, delta), -delta * delta / 2);
    return mean(g, where_less(g, constant(g, delta), error, far, near));
}

LOSS(log_cosh) {
    struct node *error = subtract(g, x, y);
    return mean(g, plus(g, add(g, error, softplus(g, scale(g, error, -2))), -M_LN2));
}

LOSS(poisson) {
    struct node *rate = exponential(g, x);
    return mean(g, subtract(g, rate, multiply(g, y, logarithm(g, plus(g, rate, epsilon)))));
}

static struct node *unit_length(struct graph *g, struct node *x) {
    return divide(g, x, square_root(g, at_least(g, sum_columns(g, square(g, x)), 1e-12)));
}

LOSS(cosine) {
    struct node *direction = unit_length(g, x);
    return scale(g, sum_columns(g, multiply(g, direction, unit_length(g, y))), -1);
}

LOSS(categorical) {
    if (y->op->kind == OP_LEAF) /* not smoothed */
        return cross_entropy(g, x, input(g, GINC_LABELS));
    return scale(g, sum_columns(g, multiply(g, y, log_softmax(g, x))), -1);
}

LOSS(categorical_focal) {
    struct node *q = clamp(g, exponential(g, log_softmax(g, x)), epsilon, 1 - epsilon);
    struct node *weights = multiply(g, y, power(g, one_minus(g, q), arg_real(loss, "gamma")));
    return scale(g, sum_columns(g, multiply(g, weights, logarithm(g, q))),
                 -arg_real(loss, "alpha"));
}

LOSS(categorical_hinge) {
    struct node *rival = row_max(g, multiply(g, one_minus(g, y), x));
    return relu(g, plus(g, subtract(g, rival, sum_columns(g, multiply(g, y, x))), 1));
}

LOSS(kl_divergence) {
    struct node *q = clamp(g, exponential(g, log_softmax(g, x)), epsilon, 1),
                *p = clamp(g, y, epsilon, 1);
    return sum_columns(g, multiply(g, p, logarithm(g, divide(g, p, q))));
}

static struct node *binary_terms(struct graph *g, struct node *x, struct node *y) {
    struct node *soft = softplus(g, x);
    return subtract(g, soft, multiply(g, x, y));
}

LOSS(binary) {
    return mean(g, binary_terms(g, x, y));
}

LOSS(binary_focal) {
    struct node *p = exponential(g, scale(g, softplus(g, scale(g, x, -1)), -1));
    struct node *both = add(g, y, p), *miss = subtract(g, both, scale(g, multiply(g, y, p), 2));
    struct node *weights = power(g, miss, arg_real(loss, "gamma"));
    double alpha = arg_real(loss, "alpha");
    if (arg_int(loss, "apply_class_balancing"))
        weights = multiply(g, weights, plus(g, scale(g, y, 2 * alpha - 1), 1 - alpha));
    return mean(g, multiply(g, weights, binary_terms(g, x, y)));
}

LOSS(hinge) {
    return mean(g, margin_shortfall(g, x, y));
}

LOSS(squared_hinge) {
    return mean(g, square(g, margin_shortfall(g, x, y)));
}

#define ROW(name_, other, function, uses, doc_, ...)                                               \
    {                                                                                              \
        .name = (name_), .other_name = (other), .type = TYPE_LOSS, .doc = (doc_),                  \
        .hooks = &(const struct loss_hooks){function, uses}, .params = (const struct param[]) {    \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define GAMMA                                                                                      \
    { "gamma", TYPE_FLOAT, "2.0", "[0, 100]", .doc = "How much easy examples are discounted." }
#define ALPHA(doc_)                                                                                \
    { "alpha", TYPE_FLOAT, "0.25", "[0, 1]", .doc = (doc_) }

// clang-format off
const struct configurable losses[LOSS_COUNT] = {
    ROW("SparseCategoricalCrossentropy", NULL, categorical, FITS_ONE_LABEL | TAKES_SMOOTHING,
        "Softmax cross-entropy, the default for one label.", {0}),
    ROW("BinaryCrossentropy", NULL, binary, FITS_MANY_LABELS | TAKES_SMOOTHING,
        "A sigmoid cross-entropy for each label, the default for several.", {0}),
    ROW("MeanSquaredError", "mse", squared_error, FITS_NUMBERS, "The default for regression.", {0}),
    ROW("CategoricalCrossentropy", NULL, categorical, FITS_ONE_LABEL | TAKES_SMOOTHING,
        "The same as `SparseCategoricalCrossentropy` here.", {0}),
    ROW("CategoricalFocalCrossentropy", NULL, categorical_focal, FITS_ONE_LABEL | TAKES_SMOOTHING,
        "Focal loss, for one label.", ALPHA("A factor on the whole loss."), GAMMA, {0}),
    ROW("CategoricalHinge", NULL, categorical_hinge, FITS_ONE_LABEL,
        "A margin over the best wrong class, for one label.", {0}),
    ROW("KLDivergence", "kld", kl_divergence, FITS_ONE_LABEL | TAKES_SMOOTHING,
        "Of the softmax from the targets, for one label.", {0}),
    ROW("BinaryFocalCrossentropy", NULL, binary_focal, FITS_MANY_LABELS | TAKES_SMOOTHING,
        "Focal loss, for several labels.",
        {"apply_class_balancing", TYPE_BOOL, "False", .doc = "Whether `alpha` applies."},
        ALPHA("The weight of labels that are present."), GAMMA, {0}),
    ROW("Hinge", NULL, hinge, FITS_ONE_LABEL | FITS_MANY_LABELS,
        "A margin for each label against the rest.", {0}),
    ROW("SquaredHinge", NULL, squared_hinge, FITS_ONE_LABEL | FITS_MANY_LABELS,
        "That margin, squared.", {0}),
    ROW("MeanAbsoluteError", "mae", absolute_error, FITS_NUMBERS, "For regression.", {0}),
    ROW("MeanAbsolutePercentageError", "mape", percentage_error, FITS_NUMBERS,
        "For regression, in percent of the target.", {0}),
    ROW("MeanSquaredLogarithmicError", "msle", logarithmic_error, FITS_NUMBERS,
        "For regression. An output below 0 gets no gradient.", {0}),
    ROW("Huber", NULL, huber, FITS_NUMBERS, "For regression: squared near the target, then linear.",
        {"delta", TYPE_FLOAT, "1.0", "(0, 1e15]", .doc = "The error at which that changes."}, {0}),
    ROW("LogCosh", NULL, log_cosh, FITS_NUMBERS, "For regression: a smooth form of Huber's.", {0}),
    ROW("Poisson", NULL, poisson, FITS_NUMBERS | PREDICTS_LOGARITHMS,
        "For counts. The model's output, in the export too, is the rate's logarithm.", {0}),
    ROW("CosineSimilarity", NULL, cosine, FITS_NUMBERS | NEEDS_VECTORS,
        "For regression of a direction, with two outputs or more.", {0}),
};
// clang-format on

bool settle_loss(struct experiment *experiment, struct object *task, unsigned use,
                 const char *description) {
    if (arg_is_none(task, "loss"))
        infer_call(experiment->evaluator, task, "loss",
                   &losses[use == FITS_ONE_LABEL     ? 0
                           : use == FITS_MANY_LABELS ? 1
                                                     : 2]);
    const struct object *loss = arg_object(task, "loss");
    unsigned traits = HOOKS(loss, loss)->traits;
    experiment->task.predicts_logarithms = traits & PREDICTS_LOGARITHMS;
    if ((traits & use) && !((traits & NEEDS_VECTORS) && experiment->task.label_count < 2))
        return true;
    return diag_error_hint(experiment->diag, arg_span(task, "loss"), loss->configurable->doc,
                           "%s does not fit %s", loss->configurable->name, description);
}
