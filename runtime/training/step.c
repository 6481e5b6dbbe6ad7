#include "training/step.h"

#include "strategies/strategy.h"
#include "support/random.h"
#include "training/ranks.h"

#include <math.h>

struct trainer trainer_create(struct device *device, const struct examples *examples,
                              const struct tokenizer *tokenizer) {
    const struct ginc_settings *settings = &device->program->settings;
    struct trainer trainer = {.device = device, .examples = examples};
    trainer.batch =
        batch_create(device->program, &device->program->gradient, tokenizer, settings->batch_size);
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
    batch_destroy(trainer->batch);
}

/* An epoch's last batch may be short. Nothing carries over into the next epoch. */
static void choose_batch(struct trainer *trainer, size_t updates_done) {
    const struct ginc_program *program = trainer->device->program;
    size_t total = trainer->examples->starts.count, size = program->settings.batch_size;
    size_t epoch = updates_done / trainer->steps_per_epoch;
    size_t first = updates_done % trainer->steps_per_epoch * size;
    size_t count = total - first < size ? total - first : size;
    uint64_t order = derive_key(seed_key(program->settings.seed, FOR_SHUFFLING), epoch);
    for (size_t i = 0; i < count; i++)
        trainer->batch->chosen[i] =
            program->train_data.shuffle ? shuffled_index(order, total, first + i) : first + i;
    batch_fill(trainer->batch, trainer->examples, count,
               derive_key(seed_key(program->settings.seed, FOR_EXAMPLES), updates_done));
}

/* `scalars` has room for three. */
static struct feed update_feed(const struct trainer *trainer, size_t updates_done, float *scalars,
                               float *rate) {
    struct feed feed = trainer->batch->microbatches[0];
    scalars[0] = (float)updates_done;
    scalars[1] = (float)trainer->warmup_steps;
    scalars[2] = (float)trainer->total_steps;
    feed.inputs[GINC_UPDATES_DONE] = &scalars[0];
    feed.inputs[GINC_WARMUP_STEPS] = &scalars[1];
    feed.inputs[GINC_TOTAL_STEPS] = &scalars[2];
    feed.inputs[GINC_GRADIENT_NORM] = &trainer->gradient_norm;
    feed.outputs[GINC_LEARNING_RATE] = rate;
    return feed;
}

float learning_rate_at(const struct trainer *trainer, size_t updates_done) {
    float scalars[3], rate = NAN;
    struct feed feed = update_feed(trainer, updates_done, scalars, &rate);
    struct error ignored;
    trainer->device->ops->schedule(trainer->device, &feed);
    trainer->device->ops->finish(trainer->device, &ignored);
    return rate;
}

bool take_step(struct trainer *trainer, size_t updates_done, struct error *error) {
    struct device *device = trainer->device;
    const struct batch *batch = trainer->batch;
    choose_batch(trainer, updates_done);

    float scalars[3];
    struct feed update = update_feed(trainer, updates_done, scalars, &trainer->learning_rate);
    if (trainer->cluster)
        trainer->cluster->ops->gradient(trainer->cluster, batch->microbatches);
    else
        device->program->strategy->gradient(device, batch->microbatches);
    device->ops->gradient_norm(device, &update, &trainer->gradient_norm);
    device->ops->update(device, &update);
    if (!ranks_agree(trainer->cluster, device->ops->finish(device, error), error))
        return fail(error, "step %zu: %s", updates_done + 1, error->text);

    struct loss_sums sums = {0};
    add_losses(&sums, batch);
    trainer->loss = (float)mean_loss(&sums);
    return (isfinite(trainer->loss) && isfinite(trainer->gradient_norm)) ||
           fail(error,
                "step %zu: the %s is not finite; lower train.learning_rate, or compile with "
                "-O0 to find the op",
                updates_done + 1, isfinite(trainer->loss) ? "gradient" : "loss");
}
