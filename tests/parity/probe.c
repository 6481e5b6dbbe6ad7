/* Stands in for ginc_main, so that tests can start from any weights and see inside a step.
 * Usage: train STEPS. It loads run/export, or else the first weights, and for each step prints the
 * logits and loss, and writes gradients-N.safetensors. At the end it writes the weights to after/.
 */
#include "infer/session.h"
#include "storage/safetensors.h"
#include "train/step.h"

#include <stdlib.h>
#include <string.h>

static bool write_gradients(struct session *session, const struct batch *batch, size_t step) {
    const struct ginc_program *program = session->program;
    const char *memory = session->device->ops->memory(session->device, GINC_GRADIENTS);
    struct named_tensor *list = allocate(program->weight_count, sizeof *list);
    for (size_t i = 0; i < program->weight_count; i++) {
        const struct ginc_tensor *value = &program->tensors[program->weights[i].value];
        const struct ginc_tensor *gradient = &program->tensors[program->weights[i].gradient];
        size_t row_bytes = value->cols * sizeof(float);
        bool is_list = gradient->count == GINC_DISTINCT_TOKENS;
        size_t rows = is_list ? batch->microbatches[0].counts[GINC_DISTINCT_TOKENS] : value->rows;
        list[i] = stored_weight(session, &program->weights[i]);
        list[i].data = allocate(value->rows, row_bytes);
        for (size_t r = 0; program->weights[i].gradient && r < rows; r++)
            memcpy(list[i].data + (is_list ? (size_t)batch->distinct_tokens[r] : r) * value->cols,
                   memory + gradient->offset + r * row_bytes, row_bytes);
    }
    char name[64];
    snprintf(name, sizeof name, "gradients-%zu.safetensors", step);
    bool ok = safetensors_write(NULL, name, list, program->weight_count, &session->error);
    for (size_t i = 0; i < program->weight_count; i++)
        free(list[i].data);
    free(list);
    return ok;
}

static json_t *list_examples(const struct batch *batch) {
    json_t *examples = json_array();
    int32_t *const *columns = (int32_t *const *)batch->columns;
    for (size_t e = 0; e < batch->counts[GINC_EXAMPLES]; e++) {
        json_t *ids = json_array(), *types = json_array(), *scored = json_array();
        for (size_t t = batch->starts[e][GINC_TOKENS]; t < batch->starts[e + 1][GINC_TOKENS]; t++) {
            json_array_append_new(ids, json_integer(columns[GINC_TOKEN_IDS][t]));
            json_array_append_new(types, json_integer(columns[GINC_TOKEN_TYPES][t]));
        }
        for (size_t s = batch->starts[e][GINC_SCORED]; s < batch->starts[e + 1][GINC_SCORED]; s++)
            json_array_append_new(
                scored,
                json_pack("[ii]", columns[GINC_SCORED_TOKENS][s] - columns[GINC_FIRST_TOKENS][e],
                          columns[GINC_SCORED_LABELS][s]));
        json_array_append_new(examples,
                              json_pack("{so so so si}", "ids", ids, "types", types, "scored",
                                        scored, "label", columns[GINC_LABELS][e]));
    }
    return examples;
}

static bool probe_step(struct session *session, struct trainer *trainer, size_t step) {
    size_t size = session->program->settings.batch_size, total = trainer->examples->starts.count;
    size_t first = step % trainer->steps_per_epoch * size;
    size_t count = total - first < size ? total - first : size;
    if (!run_forward(session, trainer->examples, first, count) ||
        !take_step(trainer, step, &session->error))
        return false;
    json_t *logits = json_array();
    const struct batch *batch = session->eval_batch;
    for (const float *x = batch->outputs[GINC_LOGITS];
         x && x < batch_output(batch, GINC_LOGITS, count); x++)
        json_array_append_new(logits, json_real(*x));
    return print_json(session, json_pack("{so so sf}", "examples", list_examples(trainer->batch),
                                         "logits", logits, "loss", (double)trainer->loss)) &&
           write_gradients(session, trainer->batch, step);
}

int ginc_main(const struct ginc_program *program, int argc, char **argv) {
    struct session session = {program, .options = {.model_dir = "run", .threads = 2}};
    struct examples examples = {0};
    bool ok =
        argc == 2 && session_open(&session, true) &&
        (path_exists("run", "export") ? load_export(&session) : load_first_weights(&session)) &&
        load_examples(&session, &program->train_data, &examples);
    if (ok) {
        struct trainer trainer = trainer_create(session.device, &examples, session.maker.tokenizer);
        for (size_t step = 0; ok && step < strtoul(argv[1], NULL, 10); step++)
            ok = probe_step(&session, &trainer, step);
        ok = ok && export_model(&session, "after", false);
        trainer_destroy(&trainer);
    }
    if (!ok)
        say("%s", session.error.text);
    examples_free(&examples);
    session_close(&session);
    return !ok;
}
