/* The gin names of the losses. Their formulas are in nn/. */
#include "library/tasks/losses.h"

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
    ROW("SparseCategoricalCrossentropy", NULL, categorical_loss, FITS_ONE_LABEL | TAKES_SMOOTHING,
        "Softmax cross-entropy, the default for one label.", {0}),
    ROW("BinaryCrossentropy", NULL, binary_loss, FITS_MANY_LABELS | TAKES_SMOOTHING,
        "A sigmoid cross-entropy for each label, the default for several.", {0}),
    ROW("MeanSquaredError", "mse", squared_error_loss, FITS_NUMBERS, "The default for regression.", {0}),
    ROW("CategoricalCrossentropy", NULL, categorical_loss, FITS_ONE_LABEL | TAKES_SMOOTHING,
        "The same as `SparseCategoricalCrossentropy` here.", {0}),
    ROW("CategoricalFocalCrossentropy", NULL, categorical_focal_loss, FITS_ONE_LABEL | TAKES_SMOOTHING,
        "Focal loss, for one label.", ALPHA("A factor on the whole loss."), GAMMA, {0}),
    ROW("CategoricalHinge", NULL, categorical_hinge_loss, FITS_ONE_LABEL,
        "A margin over the best wrong class, for one label.", {0}),
    ROW("KLDivergence", "kld", kl_divergence_loss, FITS_ONE_LABEL | TAKES_SMOOTHING,
        "Of the softmax from the targets, for one label.", {0}),
    ROW("BinaryFocalCrossentropy", NULL, binary_focal_loss, FITS_MANY_LABELS | TAKES_SMOOTHING,
        "Focal loss, for several labels.",
        {"apply_class_balancing", TYPE_BOOL, "False", .doc = "Whether `alpha` applies."},
        ALPHA("The weight of labels that are present."), GAMMA, {0}),
    ROW("Hinge", NULL, hinge_loss, FITS_ONE_LABEL | FITS_MANY_LABELS,
        "A margin for each label against the rest.", {0}),
    ROW("SquaredHinge", NULL, squared_hinge_loss, FITS_ONE_LABEL | FITS_MANY_LABELS,
        "That margin, squared.", {0}),
    ROW("MeanAbsoluteError", "mae", absolute_error_loss, FITS_NUMBERS, "For regression.", {0}),
    ROW("MeanAbsolutePercentageError", "mape", percentage_error_loss, FITS_NUMBERS,
        "For regression, in percent of the target.", {0}),
    ROW("MeanSquaredLogarithmicError", "msle", logarithmic_error_loss, FITS_NUMBERS,
        "For regression. An output below 0 gets no gradient.", {0}),
    ROW("Huber", NULL, huber_loss, FITS_NUMBERS, "For regression: squared near the target, then linear.",
        {"delta", TYPE_FLOAT, "1.0", "(0, 1e15]", .doc = "The error at which that changes."}, {0}),
    ROW("LogCosh", NULL, log_cosh_loss, FITS_NUMBERS, "For regression: a smooth form of Huber's.", {0}),
    ROW("Poisson", NULL, poisson_loss, FITS_NUMBERS | PREDICTS_LOGARITHMS,
        "For counts. The model's output, in the export too, is the rate's logarithm.", {0}),
    ROW("CosineSimilarity", NULL, cosine_loss, FITS_NUMBERS | NEEDS_VECTORS,
        "For regression of a direction, with two outputs or more.", {0}),
};
// clang-format on

bool settle_loss(struct experiment *experiment, struct evaluator *evaluator, struct object *task,
                 unsigned use, const char *description) {
    if (arg_is_none(task, "loss"))
        infer_call(evaluator, task, "loss",
                   &losses[use == FITS_ONE_LABEL     ? 0
                           : use == FITS_MANY_LABELS ? 1
                                                     : 2]);
    const struct object *loss = arg_object(task, "loss");
    experiment->head.objective = (struct objective){.build = HOOKS(loss, loss)->build,
                                                    SETTING(loss, delta),
                                                    SETTING(loss, alpha),
                                                    SETTING(loss, gamma),
                                                    SETTING(loss, apply_class_balancing)};
    unsigned traits = HOOKS(loss, loss)->traits;
    experiment->task.predicts_logarithms = traits & PREDICTS_LOGARITHMS;
    if ((traits & use) && !((traits & NEEDS_VECTORS) && experiment->task.label_count < 2))
        return true;
    return diag_error_hint(experiment->diag, arg_span(task, "loss"), loss->configurable->doc,
                           "%s does not fit %s", loss->configurable->name, description);
}
