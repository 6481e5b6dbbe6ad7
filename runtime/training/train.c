/* The training loop: steps, with logging and evaluation between them, and the export at the end. */
#include "support/files.h"
#include "tasks/task.h"
#include "training/progress.h"
#include "training/run_folder.h"
#include "training/step.h"

struct run {
    struct session *session;
    struct eval_sets eval_sets;
    struct run_folder folder;
    struct trainer trainer;
    struct progress progress;
    double unlogged_loss;
    size_t unlogged_steps;
    json_t *latest; /* the last value of each metric */
};

/* Takes over `values`. */
static bool record(struct run *run, size_t step, json_t *values) {
    bool ok =
        run->folder.is_finished || run_folder_log(&run->folder, step, values, &run->session->error);
    json_object_update_new(run->latest, values);
    return ok;
}

/* The logged loss is the mean since the last log. */
static bool log_step(struct run *run, size_t step) {
    const struct trainer *trainer = &run->trainer;
    run->unlogged_loss += trainer->loss;
    double mean = run->unlogged_loss / (double)++run->unlogged_steps;
    bool is_logged =
        step % run->session->program->settings.log_steps == 0 || step == trainer->total_steps;
    progress_step(&run->progress, step, trainer->batch->counts[GINC_TOKENS], trainer->loss,
                  is_logged ? &mean : NULL);
    if (!is_logged)
        return true;
    run->unlogged_loss = 0;
    run->unlogged_steps = 0;
    return record(
        run, step,
        json_pack("{sf sf}", "loss", mean, "learning_rate", (double)trainer->learning_rate));
}

static bool evaluate_now(struct run *run, size_t step) {
    if (run->eval_sets.count == 0)
        return true;
    json_t *metrics = evaluate(run->session, &run->eval_sets);
    if (!metrics)
        return fail(&run->session->error, "step %zu: %s", step, run->session->error.text);
    progress_metrics(&run->progress, step, metrics);
    return record(run, step, metrics);
}

static bool run_steps(struct run *run) {
    struct session *session = run->session;
    size_t total = run->trainer.total_steps, eval_steps = session->program->settings.eval_steps;
    if (!eval_steps)
        eval_steps = run->trainer.steps_per_epoch;
    say("training for %zu steps on %zu threads, in %s", total, session->options.threads,
        run->folder.path);
    run->progress = progress_begin(0, total);
    for (size_t step = 1; step <= total; step++) {
        if (!take_step(&run->trainer, step - 1, &session->error) || !log_step(run, step))
            return false;
        if (step % eval_steps == 0 && step < total && !evaluate_now(run, step))
            return false;
    }
    return true;
}

static bool run_in_folder(struct run *run) {
    struct session *session = run->session;
    size_t total = run->trainer.total_steps;
    if (!run->folder.is_finished)
        return run_steps(run) && evaluate_now(run, total) &&
               run_folder_export(&run->folder, session);
    say("the run in %s is finished; --overwrite trains it again", run->folder.path);
    return load_export(session) && evaluate_now(run, total);
}

static bool train_on(struct run *run, const struct examples *examples) {
    struct session *session = run->session;
    run->trainer = trainer_create(session->device, examples, session->maker.tokenizer);
    run->latest = json_pack("{sI}", "step", (json_int_t)run->trainer.total_steps);
    /* The pretrained files come first, so that their absence leaves the folder as it was. */
    bool is_new = session->options.overwrite ||
                  !path_exists(session->options.model_dir, "export/model.safetensors");
    run->folder.lock = -1;
    bool ok = (!is_new || load_first_weights(session)) && run_folder_open(&run->folder, session) &&
              run_in_folder(run);
    progress_end_line(&run->progress);
    ok = ok && print_json(session, json_incref(run->latest));
    json_decref(run->latest);
    run_folder_close(&run->folder);
    trainer_destroy(&run->trainer);
    return ok;
}

bool train(struct session *session) {
    const struct ginc_program *program = session->program;
    const struct ginc_dataset *data = &program->train_data;
    if (!data->path)
        return fail(&session->error, "there is nothing to train on: train.train_data is None");
    struct examples examples = {0};
    struct run run = {session, .eval_sets = {program->eval_data, NULL, program->eval_data_count}};
    /* All data is read before anything is written, so bad input leaves no trace. */
    bool ok = session_open(session, true) && load_examples(session, data, &examples) &&
              (!program->task.kind->check_training_set ||
               program->task.kind->check_training_set(&program->task, &examples, data->path,
                                                      &session->error)) &&
              load_eval_sets(session, &run.eval_sets) && train_on(&run, &examples);
    eval_sets_free(&run.eval_sets);
    examples_free(&examples);
    return ok;
}
