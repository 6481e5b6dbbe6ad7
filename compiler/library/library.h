/* library.h: the gin names. Each is one row, with the hooks below for its type. A model, task or
 * optimizer is a function that builds forward graph; nothing here knows of gradients or devices. */
#pragma once

#include "config/object.h"
#include "graph/weights.h"
#include "library/experiment.h"
#include "ops/ops.h"
#include "tasks/task.h"

#include <jansson.h>

extern const configurable_table library;

extern const struct configurable train, dataset, checkpoint, evaluation, warm_start, wordpiece,
    sentencepiece, tokenizer_json, bytes, bert, gpt2, fnet, pretrained_model, lora, causal_lm,
    masked_lm, regression, token_classification, question_answering, text_classification,
    polynomial_decay, cosine_decay, inverse_sqrt, constant_rate, one_device, multi_worker,
    parameter_server, mirrored, cpu, gpu, sum_fn, product_fn, bool_fn, string_split_fn;

/* A `prepare` hook checks what the parameters' types cannot, reads the files that it must, infers
 * the arguments that were left open, and fills in its part of the experiment. False after an error.
 */

struct tokenizer_files;

struct tokenizer_hooks {
    /* `path` is the first parameter, as a file to open. */
    bool (*describe)(struct experiment *experiment, struct object *tokenizer, const char *path,
                     struct tokenizer_files *files, struct error *error);
};

struct model_hooks {
    bool (*prepare)(struct experiment *experiment, struct object *model);
};

struct task_hooks {
    bool (*prepare)(struct experiment *experiment, struct object *task);
    /* Adds the head to the encoded tokens, and sets the graph's outputs. */
    void (*build)(struct graph *g, const struct experiment *experiment, struct node *encoded);
    /* Adds to config.json. */
    void (*describe)(const struct experiment *experiment, json_t *config);
    /* The single numbers that an evaluation gives beside the loss, with a space between. */
    const char *(*metrics)(const struct ginc_task *task);
    bool takes_pooled; /* one row for each example will do */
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
bool is_source_here(const struct experiment *experiment, const struct data_source *source);
/* Returns false after setting `error`. */
typedef bool row_visitor(void *context, const struct row *row, struct error *error);
/* With no visitor, it only opens the file. */
bool scan_rows(struct experiment *experiment, const struct data_source *source, row_visitor *visit,
               void *context);
/* Scans every data set, with the runtime's task as context. A config that left nothing to infer
 * also compiles where its data is not. */
bool check_sources(struct experiment *experiment, bool may_be_absent, row_visitor *visit);

/* cadence.c: the second needs the task and the data sets. */
bool prepare_cadence(struct experiment *experiment);
bool prepare_best_metric(struct experiment *experiment);

/* precision.c */
bool prepare_precision(struct experiment *experiment);
/* What the loss is multiplied by, or null. */
struct node *loss_scale(struct graph *g, const struct experiment *experiment);
/* Stores a dynamic scale's next value, given the norm of the gradient that `current` gave. */
void adjust_loss_scale(struct graph *g, struct node *current, struct node *norm);

/* targets.c: settles train.strategy, given what may be used. */
enum gpu_policy { ANY_DEVICE, CPU_IF_AUTO, CPU_ONLY };
void choose_target(struct evaluator *evaluator, struct object *root, enum gpu_policy policy);

/* warm_start.c: these do nothing without train.init_checkpoint. */
bool prepare_warm_start(struct experiment *experiment);
bool match_warm_weights(const struct experiment *experiment, struct weights *weights);

/* tokenizers.c */
bool prepare_tokenizer(struct experiment *experiment);
/* models.c */
bool fit_model_to_tokenizer(struct experiment *experiment);
/* patterns.c: sets `is_matched`, by weight, where a regular expression matches a part of the name.
 * One that matches nothing is an error. */
bool match_weight_names(struct diag *diag, value_list patterns, const struct weights *weights,
                        bool *is_matched);
/* freezing.c */
bool prepare_adapter(struct experiment *experiment);
bool freeze_weights(const struct experiment *experiment, struct weights *weights);
