/* session.h: one invocation of a program, and the things that it does. */
#pragma once

#include "storage/safetensors.h"
#include "tasks/task.h"

#include <jansson.h>

enum { METRIC_DIGITS = 9 }; /* enough for any float */

struct options {
    const char *name; /* of the program */
    const char *command, *file;
    const char *model_dir, *data_dir, *pretrained_dir;
    size_t threads;
    bool overwrite, shows_offsets;
    struct sampling {
        size_t max_new_tokens, top_k, seed;
        double temperature, top_p;
    } sampling;
};

struct session {
    const struct ginc_program *program;
    struct options options;
    struct example_maker maker;
    struct device *device;
    struct batch *eval_batch;
    struct error error; /* why the last function returned false or null */
};

/* session.c */
bool session_open(struct session *session, bool trains);
void session_close(struct session *session);
/* Reads a labelled data set, and tells the user what it held. */
bool load_examples(struct session *session, const struct ginc_dataset *dataset,
                   struct examples *examples);
/* Prints one line of JSON on standard output, and releases `json`. */
bool print_json(struct session *session, json_t *json);

/* train.c */
bool train(struct session *session);

/* evaluate.c */
struct eval_sets {
    const struct ginc_dataset *datasets;
    struct examples *examples;
    size_t count;
};

bool load_eval_sets(struct session *session, struct eval_sets *sets);
void eval_sets_free(struct eval_sets *sets);
json_t *evaluate(struct session *session, const struct eval_sets *sets);
/* Leaves the outputs of `count` examples, from `first` on, in the session's eval_batch.
 */
bool run_forward(struct session *session, const struct examples *examples, size_t first,
                 size_t count);
/* Runs the first `count` examples, and shows the judge each one's answer. */
bool judge_examples(struct session *session, const struct examples *examples, size_t count,
                    struct judge *judge, struct loss_sums *sums);
/* How to read a file named on the command line. */
struct ginc_dataset dataset_for_file(const struct ginc_program *program, const char *path);
bool eval_command(struct session *session);

/* predict.c */
bool predict_command(struct session *session);
bool tokenize_command(struct session *session);

/* export.c */
bool export_model(struct session *session, const char *folder, bool is_encoder_alone);
bool export_command(struct session *session);

/* load.c */
/* Runs `init`, and reads any pretrained weights. */
bool load_first_weights(struct session *session);
bool load_export(struct session *session);
/* Where the pretrained files should be. The caller frees it. */
char *pretrained_folder(const struct session *session);
/* The run's export; or with no run, the pretrained model, if that has every weight. */
bool load_trained(struct session *session);
/* A weight as files hold it, with its place in the device's memory. */
struct named_tensor stored_weight(const struct session *session, const struct ginc_weight *weight);

/* generate.c */
bool generate_command(struct session *session);
