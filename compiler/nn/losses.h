/* losses.h: Keras's losses, as graph code. */
#pragma once

#include "graph/graph.h"

struct objective;

/* Takes the model's outputs x and the targets y, and gives one loss for each example. */
typedef struct node *loss_builder(struct graph *g, const struct objective *loss, struct node *x,
                                  struct node *y);

/* Each loss reads the few settings that concern it. */
struct objective {
    loss_builder *build;
    double delta, alpha, gamma;
    bool apply_class_balancing;
};

loss_builder squared_error_loss, absolute_error_loss, percentage_error_loss, logarithmic_error_loss,
    huber_loss, log_cosh_loss, poisson_loss, cosine_loss, categorical_loss, categorical_focal_loss,
    categorical_hinge_loss, kl_divergence_loss, binary_loss, binary_focal_loss, hinge_loss,
    squared_hinge_loss;
