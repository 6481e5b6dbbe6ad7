/* library.h: the gin names. Each is one row, with the hooks below for its type. A model, task or
 * optimizer is a function that builds forward graph; nothing here knows of gradients or devices. */
#pragma once

#include "config/object.h"
#include "graph/ops.h"
#include "graph/weights.h"
#include "library/experiment.h"

#include <jansson.h>

extern const configurable_table library;

extern const struct configurable train, dataset, evaluation, wordpiece, bytes, bert,
    text_classification, adamw, polynomial_decay, one_device, cpu, sum_fn, product_fn, bool_fn,
    string_split_fn;

/* A `prepare` hook checks what the parameters' types cannot, reads the files that it must, infers
 * the arguments that were left open, and fills in its part of the experiment. False after an error.
 */

struct tokenizer_hooks {
    bool (*prepare)(struct experiment *experiment, struct object *tokenizer);
};

struct model_hooks {
    bool (*prepare)(struct experiment *experiment, struct object *model);
    /* One row for each token. */
    struct node *(*encode)(struct graph *g, const struct object *model);
    /* The architecture's own head, with one row of logits for each example. */
    struct node *(*classify)(struct graph *g, const struct object *model, struct node *encoded,
                             size_t class_count);
    const char *transformers_prefix; /* as in BertForSequenceClassification */
    void (*describe)(const struct experiment *experiment, const struct object *model,
                     json_t *config);
};

struct task_hooks {
    const char *runtime_name;
    bool (*prepare)(struct experiment *experiment, struct object *task);
    /* Sets the graph's outputs. */
    void (*build)(struct graph *g, const struct experiment *experiment, const struct object *model);
    const char *transformers_suffix;
    void (*describe)(const struct experiment *experiment, json_t *config);
};

struct optimizer_hooks {
    /* The scalars that all weights share; `update` gets them back. */
    const void *(*begin)(struct graph *g, const struct object *optimizer, struct node *rate);
    /* Stores the new weight and state. It must work element by element. */
    void (*update)(struct graph *g, const struct object *optimizer, const void *scalars,
                   struct weight *weight, struct node *gradient);
};

struct schedule_hooks {
    bool (*prepare)(struct experiment *experiment, struct object *schedule);
    struct node *(*rate)(struct graph *g, const struct object *schedule, double peak);
};

/* For strategies and devices. */
struct target_hooks {
    bool (*prepare)(struct experiment *experiment, struct object *target);
};

#define HOOKS(kind, object) ((const struct kind##_hooks *)(object)->configurable->hooks)

/* dataset.c */
bool prepare_datasets(struct experiment *experiment);
/* The first data set that there is, training data first; else null. */
const struct data_source *main_source(const struct experiment *experiment);
/* Calls `visit` on each row. `visit` returns false after setting `error`. */
struct row;
struct error;
bool scan_rows(struct experiment *experiment, const struct data_source *source,
               bool (*visit)(void *context, const struct row *row, struct error *error),
               void *context);
