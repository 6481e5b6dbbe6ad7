/* session.h: one invocation of a program, and the things that it does. */
#pragma once

#include "devices/profile.h"
#include "infer/tensor_files.h"
#include "tasks/ports.h"
#include "tasks/task.h"

#include <jansson.h>

enum { METRIC_DIGITS = 9 }; /* enough for any float */

struct options {
    const char *name; /* of the program */
    const char *command, *file;
    const char *model_dir, *data_dir, *pretrained_dir;
    size_t threads, stop_after;
    size_t from_step, to_step; /* for verify; SIZE_MAX if not given */
    bool has_threads, overwrite, shows_offsets, profiles, watches;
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
    struct cluster *cluster;             /* null in a lone process */
    const struct eval_sets *shared_sets; /* set once the other ranks take orders */
    struct profile profile;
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
/* Null after an error, and when a signal has asked the run to stop. */
json_t *evaluate(struct session *session, const struct eval_sets *sets);
/* Leaves the outputs of `count` examples, from `first` on, in the session's eval_batch.
 */
bool run_forward(struct session *session, const struct examples *examples, size_t first,
                 size_t count);
/* Runs the first `count` examples, and shows the evaluator each one's answer. */
bool evaluate_examples(struct session *session, const struct examples *examples, size_t count,
                       struct task_evaluator *evaluator);
/* How to read a file named on the command line. */
struct ginc_dataset dataset_for_file(const struct ginc_program *program, const char *path);
bool eval_command(struct session *session);

/* watch.c */
bool watch_run(struct session *session, const struct eval_sets *sets);

/* profile_report.c: does nothing without --profile. With a null `run`, it writes no files. */
bool report_profile(struct session *session, const char *run);

/* predict.c */
bool predict_command(struct session *session);
bool tokenize_command(struct session *session);

/* export.c */
/* config.json and the tokenizer. */
bool write_model_files(struct session *session, const char *folder, const char *config);
bool write_exported_weights(struct session *session, const char *folder, bool is_encoder_alone);
bool export_model(struct session *session, const char *folder, bool is_encoder_alone);
bool export_command(struct session *session);

/* load.c */
/* Runs `init`, and reads any pretrained weights and any warm start. */
bool load_first_weights(struct session *session);
bool load_export(struct session *session);
/* Compares what changes the meaning of weights, but not their shapes. */
bool check_same_model(struct session *session, const char *folder);
/* Where the pretrained files should be. The caller frees it. */
char *pretrained_folder(const struct session *session);
/* Likewise, for the warm start's. */
char *warm_start_folder(const struct session *session);
/* The run's export, or else its newest checkpoint; or with no run, the pretrained model, if that
 * has every weight. */
bool load_trained(struct session *session);

/* verify.c */
bool verify_command(struct session *session);

/* generate.c */
bool generate_command(struct session *session);
