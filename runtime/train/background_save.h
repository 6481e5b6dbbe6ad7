/* background_save.h: checkpoints that hold up a GPU only while they are copied to the host. A
 * thread then writes the files, and removes the old checkpoints. */
#pragma once

#include "train/run_state.h"

/* Null unless the device is a GPU, and this machine has the memory for a copy. */
struct background_save *background_save_create(const struct session *session);
/* No save may be under way. */
void background_save_destroy(struct background_save *save);

/* No other may be under way. `steps` belongs to the save until it is finished. */
bool start_save(struct background_save *save, struct session *session,
                const struct run_state *state, size_t steps_per_epoch, step_list *steps);
/* These two take null, and need no save to have been started. */
bool is_save_under_way(const struct background_save *save);
/* Waits for the files. An error names the step that was being saved. */
bool finish_save(struct background_save *save, struct error *error);
