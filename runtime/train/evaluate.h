/* evaluate.h: metrics over the evaluation sets. */
#pragma once

#include "infer/session.h"

struct eval_sets {
    const struct ginc_dataset *datasets;
    struct examples *examples;
    size_t count;
    const char *folder; /* for T5X's files, which name this step; null for none */
    size_t step;
};

bool load_eval_sets(struct session *session, struct eval_sets *sets);
void eval_sets_free(struct eval_sets *sets);
/* Null after an error, and when a signal has asked the run to stop. */
json_t *evaluate(struct session *session, const struct eval_sets *sets);

/* watch.c: `eval --watch` */
bool watch_run(struct session *session, const struct eval_sets *sets);
