/* The model as transformers loads it: model.safetensors, config.json and the tokenizer's files. */
#include "storage/safetensors.h"
#include "training/session.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static struct named_tensor *list_weights(const struct session *session) {
    const struct ginc_program *program = session->program;
    char *memory = session->device->ops->memory(session->device, GINC_WEIGHTS);
    struct named_tensor *list = allocate(program->weight_count, sizeof *list);
    for (size_t i = 0; i < program->weight_count; i++) {
        const struct ginc_tensor *tensor = &program->tensors[program->weights[i].value];
        list[i] =
            (struct named_tensor){tensor->name, tensor->rows, tensor->cols,
                                  program->weights[i].is_vector, (void *)(memory + tensor->offset)};
    }
    return list;
}

static bool check_finite(const struct named_tensor *tensor, struct error *error) {
    bool is_finite = true;
    for (size_t i = 0; i < tensor->rows * tensor->cols; i++)
        is_finite &= isfinite(tensor->data[i]) != 0;
    return is_finite || fail(error, "the weight '%s' is not finite", tensor->name);
}

bool export_model(struct session *session, const char *folder) {
    const struct ginc_program *program = session->program;
    const struct tokenizer *tokenizer = session->maker.tokenizer;
    struct error *error = &session->error;
    struct named_tensor *weights = list_weights(session);
    bool ok = true;
    for (size_t i = 0; ok && i < program->weight_count; i++)
        ok = check_finite(&weights[i], error);
    ok = ok && make_folders(folder, error) &&
         write_text_file(folder, "config.json", program->model_config, error) &&
         tokenizer->kind->export(tokenizer, program->settings.max_length, folder, error) &&
         safetensors_write(folder, "model.safetensors", weights, program->weight_count, error);
    free(weights);
    return ok;
}

/* Settings that change what the weights mean, but not their shapes. */
static bool check_same_model(struct session *session, const char *folder) {
    static const char *const keys[] = {"model_type", "num_hidden_layers", "num_attention_heads",
                                       "id2label"};
    json_t *found = read_json_file(folder, "config.json", &session->error);
    json_t *own = json_loads(session->program->model_config, JSON_DECODE_INT_AS_REAL, NULL);
    bool ok = found;
    for (size_t i = 0; ok && i < sizeof keys / sizeof keys[0]; i++)
        ok = json_equal(json_object_get(found, keys[i]), json_object_get(own, keys[i])) ||
             fail(&session->error, "%s/config.json: this is another model: its %s differs", folder,
                  keys[i]);
    json_decref(found);
    json_decref(own);
    return ok;
}

static bool check_same_tokenizer(struct session *session, const char *folder) {
    const struct ginc_tokenizer *own = &session->program->tokenizer;
    if (!own->vocabulary)
        return true;
    char *path = join_path(folder, "vocab.txt");
    byte_array vocabulary = {0};
    json_t *config = read_json_file(folder, "tokenizer_config.json", &session->error);
    bool ok = config && read_whole_file(path, SIZE_MAX, &vocabulary, &session->error);
    if (ok && (strcmp(vocabulary.items, own->vocabulary) != 0 ||
               json_is_true(json_object_get(config, "do_lower_case")) != own->do_lower_case))
        ok = fail(&session->error, "%s: this is another model: its tokenizer differs", folder);
    json_decref(config);
    free(vocabulary.items);
    free(path);
    return ok;
}

static bool load_weights(struct session *session, const char *folder) {
    struct safetensors file;
    if (!safetensors_open(&file, folder, "model.safetensors", &session->error))
        return false;
    struct named_tensor *weights = list_weights(session);
    bool ok = true;
    for (size_t i = 0; ok && i < session->program->weight_count; i++)
        ok = safetensors_read(&file, &weights[i], &session->error);
    free(weights);
    safetensors_close(&file);
    return ok;
}

bool load_export(struct session *session) {
    char *folder = join_path(session->options.model_dir, "export");
    bool ok = path_exists(folder, "model.safetensors") ||
              fail(&session->error,
                   "there is no trained model in '%s'; train first, or give "
                   "--model_dir",
                   folder);
    ok = ok && check_same_model(session, folder) && check_same_tokenizer(session, folder) &&
         load_weights(session, folder);
    free(folder);
    return ok;
}
