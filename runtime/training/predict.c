#include "tasks/task.h"
#include "training/session.h"

static bool print_predictions(struct session *session, struct examples *pending) {
    const struct ginc_task *task = &session->program->task;
    const struct batch *batch = session->eval_batch;
    size_t count = pending->list.count;
    bool ok = count == 0 || run_forward(session, pending, 0, count);
    for (size_t i = 0; ok && i < count; i++)
        ok = print_json(session,
                        task->kind->prediction(task, batch->logits + i * batch->logit_count));
    pending->list.count = pending->tokens.count = 0;
    return ok && (fflush(stdout) == 0 || fail_errno(&session->error, "write", "standard output"));
}

static bool predict_rows(struct session *session, struct row_reader *reader) {
    const struct ginc_settings *settings = &session->program->settings;
    struct examples pending = {0};
    struct row row;
    enum read_result result = READ_OK;
    bool ok = true;
    while (ok && result == READ_OK) {
        result = rows_next(reader, &row, &session->error);
        ok = result != READ_OK || add_example(&session->maker, &row, &pending, &session->error);
        /* Whoever is typing, or waiting on a pipe, gets an answer now. */
        if (ok && (result != READ_OK || pending.list.count == settings->eval_batch_size ||
                   input_would_wait(reader->input)))
            ok = print_predictions(session, &pending);
    }
    if (pending.truncated)
        say("%s: %zu of %zu rows cut to %zu tokens", reader->input->name, pending.truncated,
            reader->rows, settings->max_length);
    examples_free(&pending);
    return ok && result == READ_ENDED;
}

bool predict_command(struct session *session) {
    const struct ginc_program *program = session->program;
    if (!session_open(session, false) || !load_export(session))
        return false;
    struct ginc_dataset file = dataset_for_file(program, session->options.file);
    struct row_reader *reader = file.path
                                    ? rows_open(&file, NULL, false, &session->error)
                                    : rows_open_stdin(program->task.text_count, &session->error);
    if (!reader)
        return false;
    bool ok = predict_rows(session, reader);
    rows_close(reader);
    return ok;
}
