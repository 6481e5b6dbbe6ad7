/* run_folder.h: model_dir, which holds one run of one experiment and is used by one process at a
 * time. docs/training.md lists its files. */
#pragma once

#include "training/session.h"

struct run_folder {
    const char *path;
    int lock;
    FILE *metrics;
    bool is_finished; /* it holds this experiment's export, so there is nothing to train */
};

/* Refuses a folder with another experiment, or other data, unless told to overwrite it. */
bool run_folder_open(struct run_folder *folder, struct session *session);
void run_folder_close(struct run_folder *folder);
/* Appends a line to metrics.jsonl: the step, the time, and `values`. */
bool run_folder_log(struct run_folder *folder, size_t step, const json_t *values,
                    struct error *error);
/* export/ appears whole or not at all. */
bool run_folder_export(struct run_folder *folder, struct session *session);
