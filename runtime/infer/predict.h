/* predict.h: rows of unlabelled text in, and a JSON prediction for each out. It takes a session
 * that is open and has its weights; see load.h. */
#pragma once

#include "infer/session.h"

struct predictor {
    struct session *session;
    struct task_evaluator evaluator;
    struct examples pending; /* its totals are of all rows so far */
};

/* `top_k` is 0, or up to the task's `largest_top_k`. */
struct predictor predictor_create(struct session *session, size_t top_k);
void predictor_destroy(struct predictor *predictor);
/* The row waits for the next `predictor_run`. */
bool predictor_add(struct predictor *predictor, const struct row *row);
/* Returns a new array with a prediction for each row that waited, or null after an error. */
json_t *predictor_run(struct predictor *predictor);
