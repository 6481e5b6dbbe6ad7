/* manifest.h: manifest.json, which says what made a run, and so which programs may go on with it.
 */
#pragma once

#include "training/session.h"

/* Reads every data file, for its hash. */
json_t *make_manifest(struct session *session, size_t total_steps);

enum kinship { SAME_RUN, LONGER_RUN, OTHER_RUN };

/* For another run, it prints the differences and sets the session's error. */
enum kinship compare_manifests(struct session *session, const json_t *stored, const json_t *own);
/* The stored value of a string argument, or null. The caller frees it. */
char *stored_string(const json_t *manifest, const char *path);
