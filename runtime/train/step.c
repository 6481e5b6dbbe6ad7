#include "train/step.h"

#include "strategies/strategy.h"
#include "support/random.h"
#include "support/signals.h"
#include "train/ranks.h"

#include <math.h>
#include <stdlib.h>

struct trainer trainer_create(struct device *device, const struct examples *examples,
                              const struct tokenizer *tokenizer) {
    const struct ginc_settings *settings = &device->program->settings;
    struct trainer trainer = {.device = device, .examples = examples};
    trainer.loop_size =
        settings->steps_per_loop && !settings->check_every_result ? settings->steps_per_loop : 1;
    trainer.loop = allocate(trainer.loop_size, sizeof *trainer.loop);
    for (size_t i = 0; i < trainer.loop_size; i++)
        trainer.loop[i].batch = batch_create(device->program, &device->program->gradient, tokenizer,
                                             settings->batch_size);
    trainer.batch = trainer.loop->batch;
    trainer.steps_per_epoch =
        (examples->starts.count + settings->batch_size - 1) / settings->batch_size;
    trainer.total_steps =
        settings->is_endless ? ENDLESS
        : settings->has_num_steps
            ? settings->num_steps
            : (size_t)ceil(settings->num_epochs * (double)trainer.steps_per_epoch);
    trainer.warmup_steps = settings->warmup_steps
                               ? settings->warmup_steps
                               : (size_t)ceil(settings->warmup_ratio * (double)trainer.total_steps);
    return trainer;
}

void trainer_destroy(struct trainer *trainer) {
    for (size_t i = 0; i < trainer->loop_size; i++)
        batch_destroy(trainer->loop[i].batch);
    free(trainer->loop);
}

/* An epoch's last batch may be short. Nothing carries over into the next epoch. */
static void choose_batch(const struct trainer *trainer, struct batch *batch, size_t updates_done) {
    const struct ginc_program *program = trainer->device->program;
    size_t total = trainer->examples->starts.count, size = program->settings.batch_size;
    size_t epoch = updates_done / trainer->steps_per_epoch;
    size_t first = updates_done % trainer->steps_per_epoch * size;
    size_t count = total - first < size ? total - first : size;
    uint64_t order = derive_key(seed_key(program->settings.seed, FOR_SHUFFLING), epoch);
    for (size_t i = 0; i < count; i++)
        batch->chosen[i] =
            program->train_data.shuffle ? shuffled_index(order, total, first + i) : first + i;
    batch_fill(batch, trainer->examples, count,
               derive_key(seed_key(program->settings.seed, FOR_EXAMPLES), updates_done));
}

static void prepare_update(const struct trainer *trainer, struct step *step, size_t updates_done) {
    struct feed *feed = &step->update;
    *feed = step->batch->microbatches[0];
    step->scalars[0] = (float)updates_done;
    step->scalars[1] = (float)trainer->warmup_steps;
    step->scalars[2] = (float)trainer->total_steps;
    feed->inputs[GINC_UPDATES_DONE] = &step->scalars[0];
    feed->inputs[GINC_WARMUP_STEPS] = &step->scalars[1];
    feed->inputs[GINC_TOTAL_STEPS] = &step->scalars[2];
    feed->inputs[GINC_GRADIENT_NORM] = &step->gradient_norm;
    feed->outputs[GINC_LEARNING_RATE] = &step->learning_rate;
    feed->outputs[GINC_LOSS_SCALE] = &step->loss_scale;
}

float learning_rate_at(const struct trainer *trainer, size_t updates_done) {
    struct step step = {trainer->batch, .learning_rate = NAN};
    struct error ignored;
    prepare_update(trainer, &step, updates_done);
    trainer->device->ops->schedule(trainer->device, &step.update);
    trainer->device->ops->finish(trainer->device, &ignored);
    return step.learning_rate;
}

static void queue_step(const struct trainer *trainer, struct step *step, size_t updates_done) {
    struct device *device = trainer->device;
    choose_batch(trainer, step->batch, updates_done);
    prepare_update(trainer, step, updates_done);
    if (trainer->cluster)
        trainer->cluster->ops->gradient(trainer->cluster, step->batch->microbatches);
    else
        device->program->strategy->gradient(device, step->batch->microbatches);
    device->ops->gradient_norm(device, &step->update, &step->gradient_norm);
    device->ops->update(device, &step->update);
}

/* Ranks meet at every step, so a cluster's loops are of one. */
static bool take_loop(struct trainer *trainer, size_t updates_done, struct error *error) {
    trainer->taken = trainer->reported = 0;
    do
        queue_step(trainer, &trainer->loop[trainer->taken], updates_done + trainer->taken);
    while (++trainer->taken < trainer->loop_size && !trainer->cluster && !stop_signal() &&
           updates_done + trainer->taken < trainer->horizon);
    return ranks_agree(trainer->cluster, trainer->device->ops->finish(trainer->device, error),
                       error) ||
           fail(error, "step %zu: %s", updates_done + 1, error->text);
}

bool is_device_ahead(const struct trainer *trainer) {
    return trainer->reported < trainer->taken;
}

bool take_step(struct trainer *trainer, size_t updates_done, struct error *error) {
    if (!is_device_ahead(trainer) && !take_loop(trainer, updates_done, error))
        return false;
    const struct step *step = &trainer->loop[trainer->reported++];
    struct loss_sums sums = {0};
    add_losses(&sums, trainer->batch = step->batch);
    trainer->loss = (float)mean_loss(&sums);
    trainer->learning_rate = step->learning_rate;
    trainer->loss_scale = step->loss_scale;
    trainer->gradient_norm = step->gradient_norm / (step->loss_scale ? step->loss_scale : 1);

    bool is_dynamic = trainer->device->program->settings.scales_dynamically;
    bool is_allowed = is_dynamic && step->loss_scale > 1;
    bool may_be_scale = isfinite(trainer->loss) && step->loss_scale && !is_dynamic;
    return (isfinite(trainer->loss) && (isfinite(step->gradient_norm) || is_allowed)) ||
           fail(error,
                "step %zu: the %s is not finite; lower %strain.learning_rate, or compile with "
                "-O0 to find the op",
                updates_done + 1, isfinite(trainer->loss) ? "gradient" : "loss",
                may_be_scale ? "train.loss_scale or " : "");
}
