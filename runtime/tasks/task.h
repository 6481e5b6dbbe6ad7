/* task.h: what the tasks share. batch/task_kind.h says what each must do. */
#pragma once

#include "batch/task_kind.h"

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
