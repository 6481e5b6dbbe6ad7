#include "data/batch.h"

#include "support/random.h"

#include <stdlib.h>

static const enum ginc_input token_inputs[] = {GINC_TOKEN_IDS,      GINC_TOKEN_SLOTS,
                                               GINC_TOKEN_TYPES,    GINC_TOKEN_POSITIONS,
                                               GINC_TOKEN_EXAMPLES, GINC_TOKEN_KEYS};
static const enum ginc_input example_inputs[] = {GINC_FIRST_TOKENS, GINC_EXAMPLE_KEYS, GINC_LABELS,
                                                 GINC_LOSS_WEIGHTS};
enum {
    TOKEN_INPUT_COUNT = sizeof token_inputs / sizeof token_inputs[0],
    EXAMPLE_INPUT_COUNT = sizeof example_inputs / sizeof example_inputs[0],
};

struct batch *batch_create(const struct ginc_program *program, size_t vocabulary_size,
                           size_t capacity, size_t microbatch_count) {
    struct batch *batch = allocate(1, sizeof *batch);
    size_t logit_count = program->tensors[program->forward.outputs[GINC_LOGITS]].cols;
    *batch = (struct batch){
        .microbatch_size = (capacity + microbatch_count - 1) / microbatch_count,
        .microbatch_count = microbatch_count,
        .microbatches = allocate(microbatch_count, sizeof(struct feed)),
        .chosen = allocate(capacity, sizeof(size_t)),
        .losses = allocate(capacity, sizeof(float)),
        .logits = allocate(capacity * logit_count, sizeof(float)),
        .logit_count = logit_count,
        .vocabulary_size = vocabulary_size,
        .distinct_tokens = allocate(vocabulary_size, sizeof(int32_t)),
        .slot_by_token = allocate(vocabulary_size, sizeof(int32_t)),
        .seen_tokens = allocate(vocabulary_size / 64 + 1, sizeof(uint64_t)),
    };
    for (size_t i = 0; i < TOKEN_INPUT_COUNT; i++)
        batch->columns[token_inputs[i]] = allocate(capacity * program->settings.max_length, 4);
    for (size_t i = 0; i < EXAMPLE_INPUT_COUNT; i++)
        batch->columns[example_inputs[i]] = allocate(capacity, 4);
    return batch;
}

void batch_destroy(struct batch *batch) {
    for (size_t i = 0; i < GINC_INPUT_KINDS; i++)
        free(batch->columns[i]);
    free(batch->microbatches);
    free(batch->chosen);
    free(batch->losses);
    free(batch->logits);
    free(batch->distinct_tokens);
    free(batch->slot_by_token);
    free(batch->seen_tokens);
    free(batch);
}

static uint32_t *column(const struct batch *batch, enum ginc_input input) {
    return batch->columns[input];
}

static void begin_microbatch(struct batch *batch, struct feed *feed) {
    *feed = (struct feed){.distinct_tokens = batch->distinct_tokens};
    for (size_t i = 0; i < TOKEN_INPUT_COUNT; i++)
        feed->inputs[token_inputs[i]] = column(batch, token_inputs[i]) + batch->tokens;
    for (size_t i = 0; i < EXAMPLE_INPUT_COUNT; i++)
        feed->inputs[example_inputs[i]] = column(batch, example_inputs[i]) + batch->examples;
    feed->outputs[GINC_LOSSES] = batch->losses + batch->examples;
    feed->outputs[GINC_LOGITS] = batch->logits + batch->examples * batch->logit_count;
}

static void add_to_microbatch(struct batch *batch, struct feed *feed, const struct example *example,
                              const int32_t *tokens, uint64_t key) {
    size_t e = batch->examples++;
    column(batch, GINC_FIRST_TOKENS)[e] = (uint32_t)feed->counts[GINC_TOKENS];
    column(batch, GINC_EXAMPLE_KEYS)[e] = (uint32_t)key;
    column(batch, GINC_LABELS)[e] = (uint32_t)example->label;
    for (uint32_t position = 0; position < example->length; position++) {
        size_t t = batch->tokens++;
        uint32_t id = (uint32_t)tokens[example->start + position];
        column(batch, GINC_TOKEN_IDS)[t] = id;
        column(batch, GINC_TOKEN_TYPES)[t] = position >= example->first_text_length;
        column(batch, GINC_TOKEN_POSITIONS)[t] = position;
        column(batch, GINC_TOKEN_EXAMPLES)[t] = (uint32_t)feed->counts[GINC_EXAMPLES];
        column(batch, GINC_TOKEN_KEYS)[t] = (uint32_t)derive_key(key, position);
        batch->seen_tokens[id / 64] |= (uint64_t)1 << id % 64;
    }
    feed->counts[GINC_EXAMPLES]++;
    feed->counts[GINC_TOKENS] += example->length;
}

/* Slots are those of the whole batch, so the microbatches' embedding gradients line up row for row.
 */
static void assign_slots(struct batch *batch) {
    size_t count = 0;
    for (size_t word = 0; word <= batch->vocabulary_size / 64; word++) {
        for (uint64_t *bits = &batch->seen_tokens[word]; *bits; *bits &= *bits - 1) {
            size_t id = 64 * word + (size_t)__builtin_ctzll(*bits);
            batch->slot_by_token[id] = (int32_t)count;
            batch->distinct_tokens[count++] = (int32_t)id;
        }
    }
    for (size_t t = 0; t < batch->tokens; t++)
        column(batch, GINC_TOKEN_SLOTS)[t] =
            (uint32_t)batch->slot_by_token[column(batch, GINC_TOKEN_IDS)[t]];
    for (size_t i = 0; i < batch->microbatch_count; i++)
        batch->microbatches[i].counts[GINC_DISTINCT_TOKENS] = count;
}

void batch_fill(struct batch *batch, const struct examples *examples, size_t count, uint64_t key) {
    batch->examples = batch->tokens = 0;
    for (size_t i = 0; i < batch->microbatch_count; i++) {
        struct feed *feed = &batch->microbatches[i];
        begin_microbatch(batch, feed);
        while (batch->examples < count && feed->counts[GINC_EXAMPLES] < batch->microbatch_size)
            add_to_microbatch(batch, feed, &examples->list.items[batch->chosen[batch->examples]],
                              examples->tokens.items, derive_key(key, batch->examples));
    }
    for (size_t e = 0; e < count; e++)
        ((float *)batch->columns[GINC_LOSS_WEIGHTS])[e] = 1 / (float)count;
    assign_slots(batch);
}
