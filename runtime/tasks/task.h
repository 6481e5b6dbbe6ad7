/* task.h: what a task does outside the graph: making examples, laying them out in a batch, and
 * reading the model's answers. */
#pragma once

#include "batch/batch.h"

#include <jansson.h>

/* Goes through the answers to a set of examples, in order. */
struct task_evaluator {
    const struct ginc_task *task;
    const struct tokenizer *tokenizer;
    json_t *predictions; /* to append to, one for each row; null when scoring */
    void *state;         /* the task's own */
};

struct ginc_task_kind {
    const char *name;
    enum row_kind rows;
    /* It may make any number of examples. Several threads call it, each with its own maker. */
    bool (*add_row)(struct example_maker *maker, const struct row *row, struct examples *examples,
                    struct error *error);
    /* If set, it gets those examples in order, and then null, and makes the real ones. */
    void (*pack)(struct example_maker *maker, const struct example *piece,
                 struct examples *examples);
    /* Refuses examples from which nothing could be learned. May be null. */
    bool (*check_training_set)(const struct ginc_task *task, const struct examples *examples,
                               const char *path, struct error *error);
    void (*lay_out)(struct batch *batch, const struct examples *examples, size_t index);

    void *(*begin)(const struct ginc_task *task);
    /* `example` is number `place` of the batch. */
    void (*observe)(struct task_evaluator *evaluator, struct example example,
                    const struct batch *batch, size_t place);
    /* Adds to `metrics`, which has eval_loss already, unless that is null. Frees the state. */
    void (*end)(struct task_evaluator *evaluator, json_t *metrics);
};

/* packing.c: for language models, whose rows are only pieces of one stream of tokens. A piece's
 * first extra says whether it is an example already. */
enum { TO_PACK, READY };
void add_piece(struct example_maker *maker, const struct row *row, struct examples *examples);
/* Fills examples of `capacity` tokens. Their extras are TO_PACK, then where each piece began. */
void pack_pieces(struct example_maker *maker, const struct example *piece, size_t capacity,
                 size_t least, struct examples *examples);

/* labels.c */
/* `separators` are as for next_item. */
#define LABEL_SEPARATORS ",;|[]'\""
/* Sets `wanted` numbers. */
bool read_numbers(const struct row *row, size_t wanted, float *numbers, struct error *error);
/* Finds a label by its name; failing that in any letter case, or by its index if all are words.
 * Else -1. */
int32_t find_label(const struct ginc_task *task, const char *text);
bool read_label(const struct ginc_task *task, const char *text, const struct row *row,
                int32_t *label, struct error *error);
size_t index_of_largest(const float *values, size_t count);
/* Sets `probabilities`, in double. */
void softmax_of(const float *logits, size_t count, double *probabilities);
/* Any bytes that are not UTF-8 become U+FFFD. */
json_t *json_lossy_string(const char *bytes, size_t length);
json_t *describe_guess(const struct tokenizer *tokenizer, int32_t id, double probability);
/* Appends each of the labels that the row lists. */
bool read_labels(const struct ginc_task *task, const struct row *row, const char *separators,
                 id_list *labels, struct error *error);

struct tally {
    double actual, predicted, right;
};

static inline double f1_of(struct tally tally) {
    return tally.right ? 2 * tally.right / (tally.actual + tally.predicted) : 0;
}

/* classification.c: the row's one label, or its several. */
bool read_classes(const struct ginc_task *task, const struct row *row, id_list *classes,
                  struct error *error);
