/* Where a program's weights come from: `init`, a pretrained model, or its own export. */
#include "storage/hub_cache.h"
#include "support/hashes.h"
#include "training/session.h"

#include <stdlib.h>
#include <string.h>

struct named_tensor stored_weight(const struct session *session, const struct ginc_weight *weight) {
    const struct ginc_tensor *tensor = &session->program->tensors[weight->value];
    char *memory = session->device->ops->memory(session->device, GINC_WEIGHTS);
    return (struct named_tensor){weight->joined_name ? weight->joined_name : tensor->name,
                                 tensor->rows,
                                 tensor->cols,
                                 weight->is_vector,
                                 (void *)(memory + tensor->offset),
                                 weight->part,
                                 weight->parts};
}

char *pretrained_folder(const struct session *session) {
    const struct ginc_pretrained *pretrained = &session->program->pretrained;
    if (session->options.pretrained_dir)
        return join_path(NULL, session->options.pretrained_dir);
    if (pretrained->commit)
        return hub_snapshot_folder(pretrained->path, pretrained->commit);
    const char *base = session->options.data_dir;
    return join_path(path_exists(base, pretrained->path) ? base : NULL, pretrained->path);
}

static bool check_same_file(struct session *session, const char *folder,
                            const struct ginc_file *file) {
    char *path = join_path(folder, file->name);
    struct digest found;
    bool ok = sha256_of_file(path, &found, &session->error);
    if (!ok)
        fail(&session->error, "%s; give the folder of '%s' as --pretrained_dir",
             session->error.text, session->program->pretrained.path);
    else if (strcmp(found.text, file->sha256) != 0)
        ok =
            fail(&session->error, "'%s' is not the file that this program was compiled with", path);
    free(path);
    return ok;
}

static bool load_pretrained_file(struct session *session, const char *folder, size_t index) {
    const struct ginc_program *program = session->program;
    struct safetensors file;
    if (!check_same_file(session, folder, &program->pretrained.files[index]) ||
        !safetensors_open(&file, folder, program->pretrained.files[index].name, &session->error))
        return false;
    bool ok = true;
    for (const struct ginc_weight *weight = program->weights;
         ok && weight < program->weights + program->weight_count; weight++) {
        struct named_tensor tensor = stored_weight(session, weight);
        tensor.name = weight->pretrained_name;
        if (tensor.name && weight->pretrained_file == index)
            ok = safetensors_read(&file, &tensor, &session->error);
    }
    safetensors_close(&file);
    return ok;
}

bool load_first_weights(struct session *session) {
    const struct ginc_pretrained *pretrained = &session->program->pretrained;
    session->device->ops->init(session->device);
    bool ok = session->device->ops->finish(session->device, &session->error);
    char *folder = pretrained->path ? pretrained_folder(session) : NULL;
    for (size_t i = 0; ok && i < pretrained->file_count; i++)
        ok = load_pretrained_file(session, folder, i);
    free(folder);
    return ok;
}

static bool check_same_keys(struct session *session, const char *folder, const char *name,
                            const char *own_text, const char *const *keys) {
    char *path = join_path(folder, name);
    byte_array text = {0};
    bool ok = read_whole_file(path, SIZE_MAX, &text, &session->error);
    if (ok && strcmp(text.items, own_text) != 0) {
        json_t *found = read_json_file(folder, name, &session->error),
               *own = json_loads(own_text, 0, NULL);
        for (ok = found; ok && *keys; keys++) {
            const json_t *a = json_object_get(found, *keys), *b = json_object_get(own, *keys);
            ok = a == b || json_equal(a, b) ||
                 fail(&session->error, "%s: this is another model: its %s differs", path, *keys);
        }
        json_decref(found);
        json_decref(own);
    }
    free(text.items);
    free(path);
    return ok;
}

/* What changes the meaning of weights, but not their shapes. */
static bool check_same_model(struct session *session, const char *folder) {
    static const char *const model_keys[] = {"model_type",
                                             "num_hidden_layers",
                                             "n_layers",
                                             "n_layer",
                                             "num_attention_heads",
                                             "n_heads",
                                             "n_head",
                                             "id2label",
                                             "problem_type",
                                             NULL};
    static const char *const tokenizer_keys[] = {"model", "normalizer", "pre_tokenizer", NULL};
    const struct ginc_program *program = session->program;
    return check_same_keys(session, folder, "config.json", program->model_config, model_keys) &&
           check_same_keys(session, folder, "tokenizer.json", program->tokenizer.json,
                           tokenizer_keys);
}

/* Adapters have been merged in, and stay zero. */
bool load_export(struct session *session) {
    const struct ginc_program *program = session->program;
    char *folder = join_path(session->options.model_dir, "export");
    struct safetensors file;
    bool is_open = check_same_model(session, folder) &&
                   safetensors_open(&file, folder, "model.safetensors", &session->error);
    bool ok = is_open;
    for (size_t i = 0; ok && i < program->weight_count; i++) {
        struct named_tensor tensor = stored_weight(session, &program->weights[i]);
        if (program->weights[i].exports == GINC_IN_BOTH ||
            program->weights[i].exports == GINC_IN_MODEL)
            ok = safetensors_read(&file, &tensor, &session->error);
    }
    if (is_open)
        safetensors_close(&file);
    free(folder);
    return ok;
}

bool load_trained(struct session *session) {
    const struct ginc_program *program = session->program;
    const char *run = session->options.model_dir;
    if (path_exists(run, "export/model.safetensors"))
        return load_export(session);
    bool is_all_pretrained = !path_exists(run, "config.gin");
    for (size_t i = 0; i < program->weight_count; i++)
        is_all_pretrained &=
            program->weights[i].pretrained_name || program->weights[i].exports >= GINC_IN_ENCODER;
    if (!is_all_pretrained)
        return fail(&session->error,
                    "there is no trained model in '%s/export'; train first, or give --model_dir",
                    run);
    if (program->train_data.path)
        say("there is no run in '%s', so this is the pretrained model as it came", run);
    return load_first_weights(session);
}
