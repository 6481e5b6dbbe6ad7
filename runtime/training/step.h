/* step.h: one update. Which examples it takes, and all its randomness, follow from its number. */
#pragma once

#include "data/batch.h"

#define ENDLESS ((size_t)INT64_MAX)

struct trainer {
    struct device *device;
    const struct examples *examples;
    struct batch *batch;
    struct cluster *cluster; /* may be null */
    size_t steps_per_epoch, total_steps, warmup_steps;
    float loss, learning_rate, gradient_norm; /* of the last step */
};

struct trainer trainer_create(struct device *device, const struct examples *examples,
                              const struct tokenizer *tokenizer);
void trainer_destroy(struct trainer *trainer);
/* Changes nothing. */
float learning_rate_at(const struct trainer *trainer, size_t updates_done);
/* Fails if the loss or the gradient is not finite. */
bool take_step(struct trainer *trainer, size_t updates_done, struct error *error);
