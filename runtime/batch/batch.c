#include "batch/batch.h"

#include "support/random.h"
#include "tasks/task.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* GINC_FIXED for those that are no part of a batch. */
static const enum ginc_count input_counts[GINC_INPUT_KINDS] = {
    [GINC_TOKEN_IDS] = GINC_TOKENS,      [GINC_TOKEN_SLOTS] = GINC_TOKENS,
    [GINC_TOKEN_TYPES] = GINC_TOKENS,    [GINC_TOKEN_POSITIONS] = GINC_TOKENS,
    [GINC_TOKEN_EXAMPLES] = GINC_TOKENS, [GINC_TOKEN_KEYS] = GINC_TOKENS,
    [GINC_FIRST_TOKENS] = GINC_EXAMPLES, [GINC_LAST_TOKENS] = GINC_EXAMPLES,
    [GINC_EXAMPLE_KEYS] = GINC_EXAMPLES, [GINC_LABELS] = GINC_EXAMPLES,
    [GINC_LOSS_WEIGHTS] = GINC_EXAMPLES, [GINC_TARGETS] = GINC_EXAMPLES,
    [GINC_SCORED_TOKENS] = GINC_SCORED,  [GINC_SCORED_LABELS] = GINC_SCORED,
    [GINC_SCORED_WEIGHTS] = GINC_SCORED, [GINC_TOKEN_OWNERS] = GINC_TOKENS,
    [GINC_TOKEN_MASK] = GINC_TOKENS,
};

static const struct {
    enum ginc_output losses;
    enum ginc_input weights;
} loss_kinds[2] = {{GINC_LOSSES, GINC_LOSS_WEIGHTS}, {GINC_SCORED_LOSSES, GINC_SCORED_WEIGHTS}};

static size_t input_cols(const struct batch *batch, enum ginc_input input) {
    return input == GINC_TARGETS ? batch->program->task.label_count : 1;
}

static const struct ginc_tensor *output_tensor(const struct batch *batch, enum ginc_output kind) {
    return &batch->program->tensors[batch->entry->outputs[kind]];
}

struct batch *batch_create(const struct ginc_program *program, const struct ginc_entry *entry,
                           const struct tokenizer *tokenizer, size_t capacity) {
    struct batch *batch = allocate(1, sizeof *batch);
    size_t parts = program->settings.num_microbatches, ids = tokenizer->vocabulary_size;
    *batch = (struct batch){
        program,
        entry,
        tokenizer,
        .microbatch_size = entry->max_counts[GINC_EXAMPLES],
        .microbatch_count = parts,
        .microbatches = allocate(parts, sizeof(struct feed)),
        .chosen = allocate(capacity, sizeof(size_t)),
        .starts = allocate(capacity + 1, sizeof *batch->starts),
        .distinct_tokens = allocate(ids, sizeof(int32_t)),
        .slot_by_token = allocate(ids, sizeof(int32_t)),
        .seen_tokens = allocate(ids / 64 + 1, sizeof(uint64_t)),
    };
    for (enum ginc_input i = 0; i < GINC_INPUT_KINDS; i++)
        if (input_counts[i] != GINC_FIXED)
            batch->columns[i] =
                allocate(parts * entry->max_counts[input_counts[i]] * input_cols(batch, i), 4);
    for (enum ginc_output i = 0; i < GINC_OUTPUT_KINDS; i++) {
        const struct ginc_tensor *tensor = output_tensor(batch, i);
        if (entry->outputs[i])
            batch->outputs[i] =
                allocate(parts * entry->max_counts[tensor->count] * tensor->cols, 4);
    }
    return batch;
}

void batch_destroy(struct batch *batch) {
    for (size_t i = 0; i < GINC_INPUT_KINDS; i++)
        free(batch->columns[i]);
    for (size_t i = 0; i < GINC_OUTPUT_KINDS; i++)
        free(batch->outputs[i]);
    free(batch->microbatches);
    free(batch->chosen);
    free(batch->starts);
    free(batch->distinct_tokens);
    free(batch->slot_by_token);
    free(batch->seen_tokens);
    free(batch);
}

static uint32_t *column(const struct batch *batch, enum ginc_input input) {
    return batch->columns[input];
}

/* Returns the new row's place in the whole batch. */
static size_t add_one(struct batch *batch, enum ginc_count kind) {
    batch->open_feed->counts[kind]++;
    return batch->counts[kind]++;
}

int32_t *batch_add_tokens(struct batch *batch, struct example example) {
    const size_t *own = batch->open_feed->counts;
    size_t e = add_one(batch, GINC_EXAMPLES), first = batch->counts[GINC_TOKENS];
    column(batch, GINC_FIRST_TOKENS)[e] = (uint32_t)own[GINC_TOKENS];
    column(batch, GINC_LAST_TOKENS)[e] = (uint32_t)own[GINC_TOKENS] + example.length - 1;
    column(batch, GINC_EXAMPLE_KEYS)[e] = (uint32_t)batch->example_key;
    batch_set_label(batch, 0, 0);
    const struct ginc_settings *settings = &batch->program->settings;
    size_t length = settings->pads_rows ? settings->max_length : example.length;
    uint32_t owner = (uint32_t)own[GINC_EXAMPLES] - 1;
    for (uint32_t position = 0; position < length; position++) {
        size_t t = add_one(batch, GINC_TOKENS);
        bool is_real = position < example.length;
        column(batch, GINC_TOKEN_IDS)[t] =
            is_real ? (uint32_t)example.tokens[position] : (uint32_t)settings->padding_id;
        column(batch, GINC_TOKEN_TYPES)[t] = is_real && position >= example.second_type_from;
        column(batch, GINC_TOKEN_OWNERS)[t] = is_real ? owner : owner | GINC_PADDING_BIT;
        ((float *)batch->columns[GINC_TOKEN_MASK])[t] = is_real;
        column(batch, GINC_TOKEN_POSITIONS)[t] = position;
        column(batch, GINC_TOKEN_EXAMPLES)[t] = owner;
        column(batch, GINC_TOKEN_KEYS)[t] = (uint32_t)derive_key(batch->example_key, position);
    }
    return (int32_t *)batch->columns[GINC_TOKEN_IDS] + first;
}

void batch_set_label(struct batch *batch, int32_t label, float weight) {
    size_t e = batch->counts[GINC_EXAMPLES] - 1;
    column(batch, GINC_LABELS)[e] = (uint32_t)label;
    ((float *)batch->columns[GINC_LOSS_WEIGHTS])[e] = weight;
}

float *batch_targets(struct batch *batch) {
    return (float *)batch->columns[GINC_TARGETS] +
           (batch->counts[GINC_EXAMPLES] - 1) * input_cols(batch, GINC_TARGETS);
}

void batch_score_token(struct batch *batch, size_t position, int32_t label, float weight) {
    size_t s = add_one(batch, GINC_SCORED), e = batch->counts[GINC_EXAMPLES] - 1;
    column(batch, GINC_SCORED_TOKENS)[s] = column(batch, GINC_FIRST_TOKENS)[e] + (uint32_t)position;
    column(batch, GINC_SCORED_LABELS)[s] = (uint32_t)label;
    ((float *)batch->columns[GINC_SCORED_WEIGHTS])[s] = weight;
}

static void open_microbatch(struct batch *batch, struct feed *feed) {
    *feed = (struct feed){.distinct_tokens = batch->distinct_tokens};
    for (enum ginc_input i = 0; i < GINC_INPUT_KINDS; i++)
        if (batch->columns[i])
            feed->inputs[i] =
                column(batch, i) + batch->counts[input_counts[i]] * input_cols(batch, i);
    for (enum ginc_output i = 0; i < GINC_OUTPUT_KINDS; i++)
        if (batch->outputs[i])
            feed->outputs[i] = batch->outputs[i] + batch->counts[output_tensor(batch, i)->count] *
                                                       output_tensor(batch, i)->cols;
    batch->open_feed = feed;
}

/* Slots are those of the whole batch, so the microbatches' embedding gradients line up row for row.
 */
static void assign_slots(struct batch *batch) {
    const uint32_t *ids = column(batch, GINC_TOKEN_IDS);
    for (size_t t = 0; t < batch->counts[GINC_TOKENS]; t++)
        batch->seen_tokens[ids[t] / 64] |= (uint64_t)1 << ids[t] % 64;
    size_t count = 0;
    for (size_t word = 0; word <= batch->tokenizer->vocabulary_size / 64; word++) {
        for (uint64_t *bits = &batch->seen_tokens[word]; *bits; *bits &= *bits - 1) {
            size_t id = 64 * word + (size_t)__builtin_ctzll(*bits);
            batch->slot_by_token[id] = (int32_t)count;
            batch->distinct_tokens[count++] = (int32_t)id;
        }
    }
    for (size_t t = 0; t < batch->counts[GINC_TOKENS]; t++)
        column(batch, GINC_TOKEN_SLOTS)[t] = (uint32_t)batch->slot_by_token[ids[t]];
    for (size_t i = 0; i < batch->microbatch_count; i++)
        batch->microbatches[i].counts[GINC_DISTINCT_TOKENS] = count;
}

/* Makes each kind's weights add up to 1 over the whole batch. */
static void share_out_weights(struct batch *batch) {
    for (size_t kind = 0; kind < 2; kind++) {
        float *weights = batch->columns[loss_kinds[kind].weights];
        size_t count = batch->counts[input_counts[loss_kinds[kind].weights]];
        double total = 0;
        for (size_t i = 0; i < count; i++)
            total += weights[i];
        for (size_t i = 0; total > 0 && i < count; i++)
            weights[i] = (float)(weights[i] / total);
        batch->total_weights[kind] = total;
    }
}

void batch_fill(struct batch *batch, const struct examples *examples, size_t count, uint64_t key) {
    bool is_training = batch->entry == &batch->program->gradient;
    memset(batch->counts, 0, sizeof batch->counts);
    size_t e = 0;
    for (size_t i = 0; i < batch->microbatch_count; i++) {
        open_microbatch(batch, &batch->microbatches[i]);
        for (; e < count && batch->open_feed->counts[GINC_EXAMPLES] < batch->microbatch_size; e++) {
            batch->example_key = derive_key(key, is_training ? e : batch->chosen[e]);
            batch->program->task.kind->lay_out(batch, examples, batch->chosen[e]);
            memcpy(batch->starts[e + 1], batch->counts, sizeof batch->counts);
        }
    }
    share_out_weights(batch);
    assign_slots(batch);
}

const float *batch_output(const struct batch *batch, enum ginc_output kind, size_t example) {
    const struct ginc_tensor *tensor = output_tensor(batch, kind);
    return batch->outputs[kind] + batch->starts[example][tensor->count] * tensor->cols;
}

bool batch_outputs_are_finite(const struct batch *batch) {
    bool are_finite = true;
    for (enum ginc_output kind = 0; kind < GINC_OUTPUT_KINDS; kind++) {
        const struct ginc_tensor *tensor = output_tensor(batch, kind);
        for (size_t i = 0; batch->outputs[kind] && i < batch->counts[tensor->count] * tensor->cols;
             i++)
            are_finite &= isfinite(batch->outputs[kind][i]) != 0;
    }
    return are_finite;
}

void add_losses(struct loss_sums *sums, const struct batch *batch) {
    for (size_t kind = 0; kind < 2; kind++) {
        const float *losses = batch->outputs[loss_kinds[kind].losses];
        const float *shares = batch->columns[loss_kinds[kind].weights];
        for (size_t i = 0; losses && i < batch->counts[input_counts[loss_kinds[kind].weights]];
             i++) {
            double weight = shares[i] * batch->total_weights[kind];
            sums->weighted[kind] += weight * losses[i];
            sums->weights[kind] += weight;
        }
    }
}

double mean_loss(const struct loss_sums *sums) {
    double loss = 0;
    for (size_t kind = 0; kind < 2; kind++)
        loss += sums->weighted[kind] / (sums->weights[kind] > 0 ? sums->weights[kind] : 1);
    return loss;
}
