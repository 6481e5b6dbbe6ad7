/* manifest.h: manifest.json, which says what made a run, and so which programs may go on with it.
 */
#pragma once

#include "train/evaluate.h"

/* Reads every data file, for its hash. */
json_t *make_manifest(struct session *session, size_t total_steps);

/* The hashes of the files of these sets, and of the training data if it is wanted, as text to free.
 * Null after an error. */
char *list_data_hashes(struct session *session, bool wants_training, const struct eval_sets *sets);

enum run_match { SAME_RUN, LONGER_RUN, OTHER_RUN };

/* For another run, it prints the differences and sets the session's error. */
enum run_match compare_manifests(struct session *session, const json_t *stored, const json_t *own);
/* The stored value of a string argument, or null. The caller frees it. */
char *stored_string(const json_t *manifest, const char *path);
/* Whatever its length and its data. It prints the differences. */
bool is_other_experiment(const json_t *stored, const struct ginc_argument *arguments);
