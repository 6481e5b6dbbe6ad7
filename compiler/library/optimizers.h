/* optimizers.h: update rules, as graph code, and what they share. Parameters have Keras's names.
 * Rules, defaults and the names of state are PyTorch's, wherever it has the optimizer. */
#pragma once

#include "library/library.h"

extern const struct configurable sgd, adagrad, adadelta, rmsprop, adam, adamw, adamax, nadam, ftrl,
    lamb;

/* One weight's update. */
struct update {
    struct graph *g;
    const struct object *optimizer;
    struct node *step; /* minus the learning rate */
    const void *scalars;
    struct weight *weight;
    struct node *value, *gradient;
    double decay; /* 0 if the weight is exempt */
};

struct optimizer_hooks {
    /* Returns the new value. It must work element by element, which makes it one pass, and lets an
     * embedding's rows take their updates when they are next read. */
    struct node *(*update)(const struct update *u);
    /* Works out the scalars that all weights share. May be null. */
    const void *(*begin)(struct graph *g, const struct object *optimizer, struct node *step);
    /* For a rule that needs a whole tensor, in place of `update`. It stores the new values of the
     * weights that files join into that tensor; mostly there is one. */
    void (*update_tensor)(const struct update *parts, size_t count);
    bool forgets_weights;
};

struct graph *build_update(const struct experiment *experiment, struct weights *weights);

static inline struct node *setting(const struct update *u, const char *name) {
    return constant(u->g, arg_real(u->optimizer, name));
}

/* State that decays towards zero would turn subnormal, which is slow, so it is cut off first. Both
 * bounds are far below anything that could move a weight. */
#define TINY_MEAN 1e-30
#define TINY_SQUARE 1e-37

/* These store the state `name`, and return it. The first is keep * old + x. */
struct node *running_sum(const struct update *u, const char *name, struct node *x, double keep,
                         double tiny);
struct node *running_mean(const struct update *u, const char *name, struct node *x, double keep);
struct node *running_square(const struct update *u, const char *name, struct node *x, double keep);

/* Decay as an L2 penalty, which goes through the rule with the gradient. */
struct node *penalized_gradient(const struct update *u);
struct node *step_along(const struct update *u, struct node *direction, struct node *step);

/* 1 - beta^t, where t counts this update. */
struct node *bias_correction(struct graph *g, double beta);

// clang-format off
#define EPSILON_PARAM(fallback, meaning)                                                           \
    {"epsilon", TYPE_FLOAT, fallback, "[1e-18, 1e30]", .doc = (meaning)}
#define DECAY_PARAMS(fallback, meaning)                                                            \
    {"weight_decay", TYPE_FLOAT, fallback, "[0, 1e30]",                                            \
     .doc = meaning " Norms and biases are exempt."},                                              \
    {"exclude_from_weight_decay", TYPE_STRING | TYPE_OR_LIST | TYPE_NONE, "None",                  \
     .doc = "Regular expressions. A weight with a match in its name is exempt too."},              \
    {"include_in_weight_decay", TYPE_STRING | TYPE_OR_LIST | TYPE_NONE, "None",                    \
     .doc = "Likewise, for weights that decay in any case."}
#define PENALTY_PARAMS DECAY_PARAMS("0.0", "This times the weight is added to the gradient.")
#define SHRINKAGE_PARAMS(fallback) DECAY_PARAMS(fallback, "Shrinkage for each unit of learning rate.")
// clang-format on
