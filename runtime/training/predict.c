/* The commands that answer each row of unlabelled text with one line. */
#include "tasks/task.h"
#include "training/session.h"

#include <string.h>

typedef bool answer_function(struct session *session, const struct examples *pending);

static bool print_predictions(struct session *session, const struct examples *pending) {
    const struct ginc_task *task = &session->program->task;
    const struct batch *batch = session->eval_batch;
    bool ok = run_forward(session, pending, 0, pending->list.count);
    for (size_t i = 0; ok && i < pending->list.count; i++)
        ok = print_json(session,
                        task->kind->prediction(task, batch->logits + i * batch->logit_count));
    return ok;
}

static bool print_token_ids(struct session *session, const struct examples *pending) {
    bool ok = true;
    for (size_t i = 0; ok && i < pending->list.count; i++) {
        const struct example *example = &pending->list.items[i];
        json_t *ids = json_array();
        for (size_t t = 0; t < example->length; t++)
            json_array_append_new(ids, json_integer(pending->tokens.items[example->start + t]));
        ok = print_json(session, ids);
    }
    return ok;
}

static bool answer_rows(struct session *session, struct row_reader *reader,
                        answer_function *answer) {
    const struct ginc_settings *settings = &session->program->settings;
    struct examples pending = {0};
    struct row row;
    enum read_result result = READ_OK;
    bool ok = true;
    while (ok && result == READ_OK) {
        result = rows_next(reader, &row, &session->error);
        ok = result != READ_OK || add_example(&session->maker, &row, &pending, &session->error);
        /* Whoever is typing, or waiting on a pipe, gets an answer now. */
        bool is_due = result != READ_OK || pending.list.count == settings->eval_batch_size ||
                      input_would_wait(reader->input);
        if (ok && is_due && pending.list.count) {
            ok = answer(session, &pending) &&
                 (fflush(stdout) == 0 || fail_errno(&session->error, "write", "standard output"));
            pending.list.count = pending.tokens.count = 0;
        }
    }
    if (pending.truncated)
        say("%s: %zu of %zu rows cut to %zu tokens", reader->input->name, pending.truncated,
            reader->rows, settings->max_length);
    examples_free(&pending);
    return ok && result == READ_ENDED;
}

static bool answer_input(struct session *session, answer_function *answer) {
    const struct ginc_program *program = session->program;
    struct ginc_dataset file = dataset_for_file(program, session->options.file);
    struct row_reader *reader = file.path && strcmp(file.path, "-") != 0
                                    ? rows_open(&file, NULL, false, &session->error)
                                    : rows_open_stdin(program->task.text_count, &session->error);
    if (!reader)
        return false;
    bool ok = answer_rows(session, reader, answer);
    rows_close(reader);
    return ok;
}

bool predict_command(struct session *session) {
    return session_open(session, false) && load_export(session) &&
           answer_input(session, print_predictions);
}

bool tokenize_command(struct session *session) {
    return session_open(session, false) && answer_input(session, print_token_ids);
}
