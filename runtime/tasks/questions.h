/* questions.h: extractive question answering. A question becomes one example for each window over
 * its context. Outside training, the extras go on with each context token's first byte, last byte
 * and whether this window is its best; and the last window's with the context, the id and the
 * answers. */
#pragma once

#include "tasks/task.h"

enum { ANSWER_START, ANSWER_END, IS_LAST_WINDOW, CONTEXT_START, CONTEXT_LENGTH, CONTEXT_TOKENS };

/* question_windows.c */
bool add_question(struct example_maker *maker, const struct row *row, struct examples *examples,
                  struct error *error);

/* question_scores.c: SQuAD's scores against the best of `answers`, which may be empty. */
struct answer_scores {
    double exact, f1;
};
struct answer_scores score_answer(const char *predicted, size_t length, struct text_list answers);
