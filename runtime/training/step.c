#include "training/step.h"

#include "strategies/strategy.h"
#include "support/random.h"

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
        settings->has_num_steps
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

bool take_step(struct trainer *trainer, size_t updates_done, struct error *error) {
    struct device *device = trainer->device;
    const struct batch *batch = trainer->batch;
    choose_batch(trainer, updates_done);

    float done = (float)updates_done, warmup = (float)trainer->warmup_steps;
    float total = (float)trainer->total_steps;
    struct feed update = batch->microbatches[0];
    update.inputs[GINC_UPDATES_DONE] = &done;
    update.inputs[GINC_WARMUP_STEPS] = &warmup;
    update.inputs[GINC_TOTAL_STEPS] = &total;
    update.inputs[GINC_GRADIENT_NORM] = &trainer->gradient_norm;
    update.outputs[GINC_LEARNING_RATE] = &trainer->learning_rate;

    device->program->strategy->gradient(device, batch->microbatches);
    device->ops->gradient_norm(device, &update, &trainer->gradient_norm);
    device->ops->update(device, &update);
    if (!device->ops->finish(device, error))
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
