/* `eval --watch`: evaluates a run's checkpoints as another process writes them. */
#include "infer/load.h"
#include "storage/checkpoints.h"
#include "support/machine.h"
#include "train/evaluate.h"
#include "train/logs.h"
#include "train/run_folder.h"
#include "train/run_state.h"

#include <stdlib.h>
#include <unistd.h>

enum { POLL_MICROSECONDS = 200000 };

struct watch {
    struct session *session;
    const struct eval_sets *sets;
    char *folder; /* of its own logs; null when it was given a file, and only prints */
    struct folder_lock lock;
    struct logs logs;
    size_t next_step; /* those before it are done */
};

static bool open_logs(struct watch *watch) {
    struct error *error = &watch->session->error;
    bool is_locked = lock_folder(&watch->lock, watch->folder, "evaluating", error);
    if (last_logged_step(watch->folder, &watch->next_step))
        watch->next_step++;
    return is_locked && logs_open(&watch->logs, watch->folder, watch->next_step, NULL, error);
}

/* The trainer may rotate a checkpoint away at any moment, which is no error. */
static bool evaluate_checkpoint(struct watch *watch, size_t step) {
    struct session *session = watch->session;
    char *folder = checkpoint_path(session->options.model_dir, step);
    enum soundness soundness = verify_checkpoint(folder, &session->error);
    bool is_loaded = soundness == SOUND && load_checkpoint_weights(session, step);
    bool is_gone = !is_folder(folder);
    if (soundness == DAMAGED && !is_gone)
        say("warning: the checkpoint '%s' is damaged: %s", folder, session->error.text);
    free(folder);
    if (!is_loaded)
        return is_gone || soundness == DAMAGED;
    json_t *metrics = evaluate(session, watch->sets);
    if (!metrics)
        return false;
    json_t *line = json_pack("{sI}", "step", (json_int_t)step);
    json_object_update(line, metrics);
    bool ok = print_json(session, line) && fflush(stdout) == 0 &&
              (!watch->folder || logs_add(&watch->logs, TO_BOTH, step, metrics, &session->error));
    json_decref(metrics);
    return ok;
}

/* The oldest that is new; or with a throttle, the newest. */
static bool choose_step(const struct watch *watch, size_t *step) {
    step_list steps = list_checkpoints(watch->session->options.model_dir);
    bool is_found = false, takes_newest = watch->session->program->settings.throttle_secs > 0;
    for (size_t i = 0; i < steps.count && (!is_found || takes_newest); i++) {
        *step = steps.items[i];
        is_found = *step >= watch->next_step;
    }
    free(steps.items);
    return is_found;
}

static bool follow_run(struct watch *watch) {
    const struct ginc_settings *settings = &watch->session->program->settings;
    const char *run = watch->session->options.model_dir;
    double earliest = steady_seconds() + settings->start_delay_secs;
    for (;;) {
        size_t step;
        bool is_finished = is_run_finished(run), has_work = choose_step(watch, &step);
        if (watch->logs.lines && !path_exists(watch->folder, watch->logs.events_name))
            return fail(&watch->session->error, "the run in '%s' has been overwritten", run);
        if (!has_work && is_finished)
            return true;
        if (!has_work || (!is_finished && steady_seconds() < earliest)) {
            usleep(POLL_MICROSECONDS);
        } else if (watch->folder && !watch->logs.lines) {
            if (!open_logs(watch)) /* not sooner, since a run that starts clears its folder */
                return false;
        } else {
            earliest = steady_seconds() + settings->throttle_secs;
            watch->next_step = step + 1;
            if (!evaluate_checkpoint(watch, step))
                return false;
        }
    }
}

bool watch_run(struct session *session, const struct eval_sets *sets) {
    const char *run = session->options.model_dir;
    struct watch watch = {.session = session,
                          .sets = sets,
                          .folder = session->options.file ? NULL : join_path(run, "eval")};
    say("watching %s until its run is finished", run);
    bool ok = follow_run(&watch);
    logs_close(&watch.logs);
    unlock_folder(&watch.lock);
    free(watch.folder);
    return ok;
}
