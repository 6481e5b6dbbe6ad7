/* run_folder.h: model_dir, which holds one run of one experiment and is used by one process at a
 * time. docs/training.md lists its files. */
#pragma once

#include "infer/session.h"
#include "train/folder_lock.h"

struct run_folder {
    const char *path;
    struct folder_lock lock;
    json_t *manifest;
    bool is_new;
    bool is_lengthened; /* the program has more steps than the run had */
    bool has_checkpoint;
    size_t newest_step; /* of a sound checkpoint */
};

/* Refuses a folder with another experiment, or other data, unless told to overwrite it; and
 * always one where the run would replace files that are not ginc's, or its own first weights. It
 * changes nothing that is there. The folder must be closed even if this fails. */
bool run_folder_open(struct run_folder *folder, struct session *session, size_t total_steps);
/* Makes the folder this program's, and clears away whatever came after its checkpoint. */
bool run_folder_claim(struct run_folder *folder, struct session *session);
void run_folder_close(struct run_folder *folder);
/* Takes `results`. export/ appears last, whole or not at all. */
bool run_folder_finish(struct run_folder *folder, struct session *session, json_t *results);
bool is_run_finished(const char *path);
/* For a finished run: writes any that the program names and that is not there. */
bool add_missing_exports(const struct run_folder *folder, struct session *session);
