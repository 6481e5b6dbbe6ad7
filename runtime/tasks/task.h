/* task.h: what a task does outside the graph: reading labels, scoring, and wording predictions. */
#pragma once

#include "data/batch.h"

#include <jansson.h>

struct ginc_task_kind {
    bool (*read_label)(const struct ginc_task *task, const struct row *row, int32_t *label,
                       struct error *error);
    /* Refuses training examples from which nothing could be learned. */
    bool (*check_training_set)(const struct ginc_task *task, const struct examples *examples,
                               const char *path, struct error *error);

    void *(*begin_scoring)(const struct ginc_task *task);
    void (*score)(void *scores, const struct example *example, const float *logits);
    /* Adds the task's eval_* metrics, and frees `scores`. */
    void (*end_scoring)(void *scores, json_t *metrics);

    json_t *(*prediction)(const struct ginc_task *task, const float *logits);
};
