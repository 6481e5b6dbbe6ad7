/* batch.h: the inputs and outputs of one step. A batch is its examples' tokens end to end, with no
 * padding unless the model mixes it in, and is cut into microbatches of a fixed number of examples.
 */
#pragma once

#include "batch/examples.h"
#include "devices/device.h"

/* An example's loss and its scored tokens' losses each have a weighted mean of their own. */
struct loss_sums {
    double weighted[2], weights[2];
};

struct batch {
    const struct ginc_program *program;
    const struct ginc_entry *entry;
    const struct tokenizer *tokenizer;
    size_t microbatch_size, microbatch_count;
    struct feed *microbatches; /* the last ones may be empty */
    size_t *chosen;            /* the examples' indexes, for the caller to fill in */

    size_t counts[GINC_COUNT_KINDS];
    size_t (*starts)[GINC_COUNT_KINDS]; /* those counts before each example, and after the last */
    void *columns[GINC_INPUT_KINDS];
    float *outputs[GINC_OUTPUT_KINDS]; /* once the device has finished; null if there is none */
    double total_weights[2];

    struct feed *open_feed; /* while it is being filled */
    uint64_t example_key;
    int32_t *distinct_tokens, *slot_by_token;
    uint64_t *seen_tokens; /* one bit each */
};

/* `entry` is the one that will run it. */
struct batch *batch_create(const struct ginc_program *program, const struct ginc_entry *entry,
                           const struct tokenizer *tokenizer, size_t capacity);
void batch_destroy(struct batch *batch);
/* Lays out the first `count` of `chosen`. In training, all randomness comes from `key`. Otherwise
 * it comes from each example's index, so that it does not depend on the batches. */
void batch_fill(struct batch *batch, const struct examples *examples, size_t count, uint64_t key);

/* For tasks. The first begins an example, and returns its ids for the task to change. */
int32_t *batch_add_tokens(struct batch *batch, struct example example);
void batch_set_label(struct batch *batch, int32_t label, float weight);
float *batch_targets(struct batch *batch);
void batch_score_token(struct batch *batch, size_t position, int32_t label, float weight);

/* The first of an example's rows in an output. */
const float *batch_output(const struct batch *batch, enum ginc_output kind, size_t example);
bool batch_outputs_are_finite(const struct batch *batch);
void add_losses(struct loss_sums *sums, const struct batch *batch);
double mean_loss(const struct loss_sums *sums);
