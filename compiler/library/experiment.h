/* experiment.h: an evaluated config with everything settled, and the graphs that follow from it. */
#pragma once

#include "config/evaluate.h"
#include "loops/program.h"
#include "models/transformer.h"
#include "tokenizers/tokenizer.h"

struct data_source {
    struct ginc_dataset settings;
    struct span span;
};

struct experiment {
    struct diag *diag;
    struct arena *arena;
    struct evaluator *evaluator;
    struct object *train;
    const char *data_dir; /* where to find data while compiling; may be null */

    /* The program's parts. Those that are pointers there are the runtime's names here. */
    struct ginc_settings settings;
    struct data_source train_data;
    LIST(struct data_source) eval_data;
    struct ginc_task task;
    struct ginc_tokenizer tokenizer;
    const char *strategy_name, *device_name, *matmul_kernel;
    bool uses_mpi;
    enum ginc_dtype dtype;

    struct transformer model;
    struct object *vocabulary_owner;   /* the model, or its embedding */
    struct pretrained *pretrained;     /* may be null */
    struct ginc_pretrained warm_start; /* its path is null if there is none */
    const char *warm_folder;           /* where that is while compiling */
    bool freezes_encoder;
    struct tokenizer tokens; /* its sizes and special ids only */
    double scored_share;     /* of the tokens, as a rule; any of them may be */
};

/* `default_model_dir` is used if the config names none. Null after an error. */
struct experiment *prepare_experiment(struct evaluator *evaluator, struct object *root,
                                      const char *data_dir, const char *default_model_dir);
/* Fills in the graphs and their largest counts. False after an error. */
bool build_graphs(const struct experiment *experiment, bool optimizes, struct lowering *lowering);
/* config.json, as transformers reads it. */
const char *describe_model(const struct experiment *experiment, bool is_encoder_alone);
