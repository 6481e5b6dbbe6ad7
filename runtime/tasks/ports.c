#include "tasks/ports.h"

struct task_ports *find_task_ports(struct batch *batch, unsigned groups) {
    struct task_ports *ports = allocate(1, sizeof *ports);
    struct batch_dim *examples = batch->examples;
    ports->text = batch_stream(batch, "", batch->program->settings.max_length);
    if (groups & WITH_LABELS)
        ports->labels = batch_input(batch, "labels", examples, 1, GINC_I32);
    if (groups & WITH_TARGETS)
        ports->targets =
            batch_input(batch, "targets", examples, batch->task->label_count, GINC_F32);
    if (groups & (WITH_LABELS | WITH_TARGETS))
        ports->loss_weights = batch_input(batch, "loss_weights", examples, 1, GINC_F32);
    if (groups & WITH_SCORED_TOKENS) {
        ports->scored = batch_dim(batch, "scored_tokens", batch->program->settings.max_length);
        ports->scored_tokens = batch_input(batch, "scored_tokens", ports->scored, 1, GINC_I32);
        ports->scored_labels = batch_input(batch, "scored_labels", ports->scored, 1, GINC_I32);
        ports->scored_weights = batch_input(batch, "scored_weights", ports->scored, 1, GINC_F32);
    }
    if (groups & WITH_GUESSES) {
        if (batch->tokenizer->vocabulary_size > 1 << 24) /* which a float holds exactly */
            batch_refuse(batch, "its tokenizer has more than 2^24 tokens");
        ports->scored_losses = batch_output(batch, "scored_losses", ports->scored, 1);
        ports->guesses = batch_output(batch, "guesses", ports->scored, 2 * GINC_GUESS_COUNT);
    }
    return ports;
}

void score_token(struct batch *batch, size_t position, int32_t label) {
    const struct task_ports *ports = ports_of(batch);
    size_t row = ports->scored->count++;
    ports->scored_tokens->ints[row] =
        ports->text->first->ints[current_example(batch)] + (int32_t)position;
    ports->scored_labels->ints[row] = label;
    ports->scored_weights->floats[row] = 1;
}
