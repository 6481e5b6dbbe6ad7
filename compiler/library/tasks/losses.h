/* losses.h: the losses that a task may choose from. */
#pragma once

#include "library/library.h"

enum loss_trait {
    FITS_ONE_LABEL = 1 << 0,
    FITS_MANY_LABELS = 1 << 1,
    FITS_NUMBERS = 1 << 2,
    TAKES_SMOOTHING = 1 << 3,
    PREDICTS_LOGARITHMS = 1 << 4,
    NEEDS_VECTORS = 1 << 5,
};

struct loss_hooks {
    loss_builder *build;
    unsigned traits;
};

enum { LOSS_COUNT = 17 };
/* The first three are the defaults for the three uses. */
extern const struct configurable losses[LOSS_COUNT];

/* Infers the task's `loss`, and checks it against `use`, which is one of the FITS_ traits. */
bool settle_loss(struct experiment *experiment, struct evaluator *evaluator, struct object *task,
                 unsigned use, const char *description);

/* For the tasks in which a decoder predicts tokens. */
// clang-format off
#define TOKEN_LOSS_PARAMS                                                                          \
    {"label_smoothing", TYPE_FLOAT, "0.0", "[0, 1)",                                               \
     .doc = "In training, the other tokens share this much of each target. As in T5X, the "        \
            "target's entropy is taken off the loss."},                                            \
    {"z_loss", TYPE_FLOAT, "0.0", "[0, 1e6]",                                                      \
     .doc = "In training, this times the square of the logits' log-sum-exp is added. T5 has 1e-4."}
// clang-format on

static inline void read_token_loss(struct head *head, const struct object *task) {
    head->label_smoothing = arg_real(task, "label_smoothing");
    head->z_loss = arg_real(task, "z_loss");
}
