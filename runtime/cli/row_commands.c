/* The commands that answer each row of unlabelled text with one line. */
#include "cli/commands.h"
#include "infer/load.h"
#include "infer/predict.h"

#include <stdlib.h>
#include <string.h>

typedef bool answer_function(struct session *session, struct row_reader *reader);

static bool flush_output(struct session *session) {
    return fflush(stdout) == 0 || fail_errno(&session->error, "write", "standard output");
}

static bool print_predictions(struct session *session, struct predictor *predictor) {
    json_t *predictions = predictor_run(predictor);
    bool ok = predictions;
    for (size_t i = 0; ok && i < json_array_size(predictions); i++)
        ok = print_json(session, json_incref(json_array_get(predictions, i)));
    json_decref(predictions);
    return ok && flush_output(session);
}

static bool predict_rows(struct session *session, struct row_reader *reader) {
    const struct ginc_settings *settings = &session->program->settings;
    struct predictor predictor = predictor_create(session);
    const struct examples *pending = &predictor.pending;
    struct row row;
    enum read_result result = READ_OK;
    bool ok = true;
    while (ok && result == READ_OK) {
        result = rows_next(reader, &row, &session->error);
        ok = result != READ_OK || predictor_add(&predictor, &row);
        /* Whoever is typing, or waiting on a pipe, gets an answer now. */
        if (ok && (result != READ_OK || pending->starts.count >= settings->eval_batch_size ||
                   rows_would_wait(reader)))
            ok = print_predictions(session, &predictor);
    }
    if (pending->totals.truncated)
        say("%zu of %zu rows cut to %zu tokens", pending->totals.truncated, pending->totals.rows,
            settings->max_length);
    predictor_destroy(&predictor);
    return ok && result == READ_ENDED;
}

/* Each token's span in its own text, in characters. A special token has [0, 0]. */
static json_t *list_offsets(const struct example_maker *maker, const struct row *row,
                            size_t text_count) {
    json_t *offsets = json_array();
    for (size_t i = 0; i < maker->ids.count; i++)
        json_array_append_new(offsets, json_pack("[ii]", 0, 0));
    for (size_t which = 0; which < text_count; which++) {
        size_t length = strlen(row->text[which]);
        int *characters = allocate(length + 1, sizeof(int)); /* before each byte */
        for (size_t i = 0; i < length; i++)
            characters[i + 1] = characters[i] + ((row->text[which][i] & 0xC0) != 0x80);
        for (size_t i = 0; i < maker->texts[which].count; i++) {
            struct token token = maker->texts[which].items[i];
            json_array_set_new(offsets, maker->text_starts[which] + i,
                               json_pack("[ii]", characters[token.begin], characters[token.end]));
        }
        free(characters);
    }
    return offsets;
}

static json_t *describe_tokens(struct session *session, const struct row *row) {
    struct example_maker *maker = &session->maker;
    size_t text_count = row->text[1] ? 2 : 1;
    tokenize_row(maker, row);
    frame_texts(maker, maker->texts, text_count);
    if (row->numbers) {
        maker->ids.count = text_count = 0;
        maker->second_type_from = row->second_type_from;
        for (size_t i = 0; i < row->id_count; i++)
            APPEND(maker->ids, row->numbers[i]);
    }
    json_t *ids = json_array();
    for (size_t i = 0; i < maker->ids.count; i++)
        json_array_append_new(ids, json_integer(maker->ids.items[i]));
    if (!session->options.shows_offsets)
        return ids;
    json_t *types = json_array();
    for (size_t i = 0; i < maker->ids.count; i++)
        json_array_append_new(types, json_integer(i >= maker->second_type_from));
    return json_pack("{so so so}", "input_ids", ids, "token_type_ids", types, "offset_mapping",
                     list_offsets(maker, row, text_count));
}

static bool tokenize_rows(struct session *session, struct row_reader *reader) {
    struct row row;
    for (enum read_result result;
         (result = rows_next(reader, &row, &session->error)) != READ_ENDED;)
        if (result != READ_OK || !print_json(session, describe_tokens(session, &row)) ||
            (rows_would_wait(reader) && !flush_output(session)))
            return false;
    return true;
}

static bool answer_input(struct session *session, answer_function *answer) {
    const struct ginc_program *program = session->program;
    struct ginc_dataset file = dataset_for_file(program, session->options.file);
    struct row_reader *reader =
        file.path && strcmp(file.path, "-") != 0
            ? rows_open(&file, NULL, rows_wanted(program_task(program), false), &session->error)
            : rows_open_stdin(program_task(program)->text_count, &session->error);
    if (!reader)
        return false;
    bool ok = answer(session, reader);
    rows_close(reader);
    return ok;
}

bool predict_command(struct session *session) {
    return session_open(session, false) && load_trained(session) &&
           answer_input(session, predict_rows);
}

bool tokenize_command(struct session *session) {
    return example_maker_open(&session->maker, session->program, program_task(session->program),
                              &session->error) &&
           answer_input(session, tokenize_rows);
}
