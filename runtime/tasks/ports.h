/* ports.h: the inputs and outputs that several tasks have in common. Each task asks only for those
 * that it fills, so a program that reads another is refused. */
#pragma once

#include "batch/stream.h"

struct task_ports {
    struct token_stream *text;
    /* By example. */
    struct batch_column *labels; /* "labels" */
    struct batch_column
        *targets; /* "targets": floats, with a column for each of the task's labels */
    struct batch_column *loss_weights; /* "loss_weights" */
    /* By token that has a loss of its own. */
    struct batch_dim *scored; /* "scored_tokens" */
    struct batch_column
        *scored_tokens; /* "scored_tokens": its row in the stream, in rising order */
    struct batch_column *scored_labels;  /* "scored_labels" */
    struct batch_column *scored_weights; /* "scored_weights" */
    /* Outputs, which only evaluation has. */
    const struct batch_column *logits;        /* "logits" */
    const struct batch_column *scored_losses; /* "scored_losses" */
    const struct batch_column *guesses; /* "guesses": the likeliest ids, then their probabilities */
};

enum port_groups {
    WITH_LABELS = 1,  /* and loss_weights */
    WITH_TARGETS = 2, /* and loss_weights */
    WITH_SCORED_TOKENS = 4,
    WITH_GUESSES = 8, /* and scored_losses */
};

/* For a task's `find_ports`: the text's stream, and those groups. The task asks for its logits. */
struct task_ports *find_task_ports(struct batch *batch, unsigned groups);
/* Gives a token of the example that is being laid out a loss, of weight 1. */
void score_token(struct batch *batch, size_t position, int32_t label);

static inline const struct task_ports *ports_of(const struct batch *batch) {
    return batch->task_ports;
}
