/* run.h: the state of the `train` command, shared by its files. */
#pragma once

#include "train/background_save.h"
#include "train/evaluate.h"
#include "train/logs.h"
#include "train/progress.h"
#include "train/run_folder.h"
#include "train/run_state.h"
#include "train/step.h"

struct run {
    struct session *session;
    struct eval_sets eval_sets;
    struct run_folder folder;
    struct logs logs;
    struct trainer trainer;
    struct progress progress;
    struct run_state state;
    step_list checkpoints;         /* so that a save need not list the folder */
    struct background_save *saver; /* may be null */
    bool is_saved;                 /* this step has a checkpoint, or the saver is writing it */
    double earliest_check; /* on the steady clock; no evaluation but the last begins before it */
};

/* run_steps.c */
/* Until the run ends, a signal comes, or --stop_after is reached. */
bool train_until_stopped(struct run *run);
bool has_run_ended(const struct run *run);
/* Whether a metric is an evaluation's. */
bool is_score(const char *key);
/* Removes the evaluations' metrics, but for those that `spared` has too. It may be null. */
void drop_scores(json_t *metrics, const json_t *spared);
