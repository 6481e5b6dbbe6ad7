/* step.h: one update. Which examples it takes, and all its randomness, follow from its number. */
#pragma once

#include "batch/batch.h"

#define ENDLESS ((size_t)INT64_MAX)

/* What the device reads and writes for one update. */
struct step {
    struct batch *batch;
    struct feed update;
    float scalars[3], learning_rate, gradient_norm, loss_scale;
};

struct trainer {
    struct device *device;
    const struct examples *examples;
    struct batch *batch;     /* of the last step */
    struct cluster *cluster; /* may be null */
    size_t steps_per_epoch, total_steps, warmup_steps;
    float loss, learning_rate, gradient_norm; /* of the last step */
    float loss_scale;                         /* likewise; 0 if there is none */

    /* The device takes a loop of steps at once, which `take_step` then reports one by one. */
    size_t horizon; /* no loop goes past so many updates, unless it is one step */
    struct step *loop;
    size_t loop_size, taken, reported;
};

struct trainer trainer_create(struct device *device, const struct examples *examples,
                              const struct tokenizer *tokenizer);
void trainer_destroy(struct trainer *trainer);
/* Changes nothing. */
float learning_rate_at(const struct trainer *trainer, size_t updates_done);
/* Whether the device's weights are those of a later step than the last that was reported. */
bool is_device_ahead(const struct trainer *trainer);
/* Fails if the loss is not finite, or the gradient is not and no lower loss scale is left to try.
 */
bool take_step(struct trainer *trainer, size_t updates_done, struct error *error);
