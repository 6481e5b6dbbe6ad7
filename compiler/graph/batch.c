#include "graph/batch.h"

#include <math.h>

#define INTEGERS(name_, dim_)                                                                      \
    { .name = (name_), .dim = &(dim_), .dtype = GINC_I32 }

static double count_examples(const struct batch_size *batch) {
    return ceil(batch->examples / batch->microbatches);
}

static double count_tokens(const struct batch_size *batch) {
    return count_examples(batch) * batch->length;
}

static double count_distinct_tokens(const struct batch_size *batch) {
    return fmin(batch->examples * batch->length, batch->vocabulary);
}

static double count_scored_tokens(const struct batch_size *batch) {
    return count_tokens(batch) * batch->scored_share;
}

static const struct port example_keys_port = INTEGERS("example_keys", per_example);

const struct dim per_example = {
    .name = "examples", .rows = count_examples, .keys = &example_keys_port};
const struct dim per_token = {.name = "tokens",
                              .rows = count_tokens,
                              .parent = &per_example,
                              .keys = &token_stream.keys,
                              .stream = &token_stream};
const struct dim per_distinct_token = {
    .name = "distinct_tokens", .rows = count_distinct_tokens, .parent = &per_token};
const struct dim per_scored_token = {.name = "scored_tokens",
                                     .rows = count_scored_tokens,
                                     .parent = &per_token,
                                     .picks = &scored_tokens_port};

const struct stream token_stream = {
    .ids = INTEGERS("token_ids", per_token),
    .types = INTEGERS("token_types", per_token),
    .positions = INTEGERS("token_positions", per_token),
    .keys = INTEGERS("token_keys", per_token),
    .examples = INTEGERS("token_examples", per_token),
    .segments = INTEGERS("token_segments", per_token),
    .mask = {"token_mask", &per_token},
    .slots = INTEGERS("token_slots", per_token),
    .firsts = INTEGERS("first_tokens", per_example),
    .lasts = INTEGERS("last_tokens", per_example),
};

const struct loss example_loss = {
    .name = "example_loss", .output = "losses", .weights = {"loss_weights", &per_example}};
const struct loss token_loss = {.name = "token_loss",
                                .output = "scored_losses",
                                .weights = {"scored_weights", &per_scored_token}};

const struct port labels_port = INTEGERS("labels", per_example);
const struct port targets_port = {"targets", &per_example};
const struct port scored_tokens_port = INTEGERS("scored_tokens", per_scored_token);
const struct port scored_labels_port = INTEGERS("scored_labels", per_scored_token);

const struct port updates_done_port = {"updates_done"}, warmup_steps_port = {"warmup_steps"},
                  total_steps_port = {"total_steps"}, gradient_norm_port = {"gradient_norm"};
