/* batch.h: the inputs of one step. A batch is its examples' tokens end to end, with no padding, and
 * is cut into microbatches of a fixed number of examples. */
#pragma once

#include "data/examples.h"
#include "devices/device.h"

struct batch {
    size_t examples, tokens;
    size_t microbatch_size, microbatch_count;
    struct feed *microbatches; /* the last ones may be empty */
    size_t *chosen;            /* the examples' indexes, for the caller to fill in */
    float *losses, *logits;    /* by example, once the device has finished */

    size_t logit_count, vocabulary_size;
    void *columns[GINC_INPUT_KINDS];
    int32_t *distinct_tokens, *slot_by_token;
    uint64_t *seen_tokens; /* one bit each */
};

struct batch *batch_create(const struct ginc_program *program, size_t vocabulary_size,
                           size_t capacity, size_t microbatch_count);
void batch_destroy(struct batch *batch);
/* Lays out the first `count` of `chosen`. All randomness in the step comes from `key`. */
void batch_fill(struct batch *batch, const struct examples *examples, size_t count, uint64_t key);
