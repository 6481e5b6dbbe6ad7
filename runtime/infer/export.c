/* The model as transformers loads it: model.safetensors, config.json and the tokenizer's files. */
#include "infer/session.h"

#include <stdlib.h>
#include <string.h>

/* A copy of the weight, with its adapter added in. */
static float *merge_adapter(const struct session *session, const struct ginc_weight *weight,
                            struct named_tensor base) {
    struct named_tensor left = stored_weight(session, &(struct ginc_weight){weight->adapter[0]});
    struct named_tensor right = stored_weight(session, &(struct ginc_weight){weight->adapter[1]});
    float *merged = allocate(base.rows * base.cols, sizeof(float));
    for (size_t r = 0; r < base.rows; r++) {
        float *row = merged + r * base.cols;
        for (size_t k = 0; k < left.cols; k++)
            for (size_t c = 0; c < base.cols; c++)
                row[c] += left.data[r * left.cols + k] * right.data[k * base.cols + c];
        for (size_t c = 0; c < base.cols; c++)
            row[c] = base.data[r * base.cols + c] + weight->adapter_scale * row[c];
    }
    return merged;
}

bool write_exported_weights(struct session *session, const char *folder, bool is_encoder_alone) {
    const struct ginc_program *program = session->program;
    ARRAY(struct named_tensor) list = {0};
    ARRAY(float *) copies = {0};
    for (const struct ginc_weight *weight = program->weights;
         weight < program->weights + program->weight_count; weight++) {
        if (weight->exports != GINC_IN_BOTH &&
            weight->exports != (is_encoder_alone ? GINC_IN_ENCODER : GINC_IN_MODEL))
            continue;
        struct named_tensor tensor = stored_weight(session, weight);
        size_t prefix = strlen(program->encoder_prefix);
        if (is_encoder_alone && !strncmp(tensor.name, program->encoder_prefix, prefix))
            tensor.name += prefix;
        if (weight->adapter[0])
            APPEND(copies, tensor.data = merge_adapter(session, weight, tensor));
        APPEND(list, tensor);
    }
    bool ok =
        safetensors_write(folder, "model.safetensors", list.items, list.count, &session->error);
    for (size_t i = 0; i < copies.count; i++)
        free(copies.items[i]);
    free(copies.items);
    free(list.items);
    return ok;
}

/* Paths may differ for one folder. Frees `source`. */
static bool is_same_folder(char *source, const char *folder) {
    char *a = realpath(source, NULL), *b = realpath(folder, NULL);
    bool is_same = a && b && !strcmp(a, b);
    free(source);
    free(a);
    free(b);
    return is_same;
}

bool write_model_files(struct session *session, const char *folder, const char *config) {
    const struct ginc_tokenizer *tokenizer = &session->program->tokenizer;
    struct error *error = &session->error;
    return write_text_file(folder, "config.json", config, error) &&
           write_text_file(folder, "tokenizer.json", tokenizer->json, error) &&
           write_text_file(folder, "tokenizer_config.json", tokenizer->config, error) &&
           (!tokenizer->library || write_bytes_file(folder, "sentencepiece.model", tokenizer->model,
                                                    tokenizer->model_bytes, error));
}

bool export_model(struct session *session, const char *folder, bool is_encoder_alone) {
    const struct ginc_program *program = session->program;
    struct error *error = &session->error;
    if ((program->pretrained.path && is_same_folder(pretrained_folder(session), folder)) ||
        (program->warm_start.path && is_same_folder(warm_start_folder(session), folder)))
        return fail(error, "will not export over the pretrained model in '%s'", folder);
    bool exports_config = program->settings.exports_config;
    if (exports_config && path_exists(folder, "config.gin") && !path_exists(folder, "config.json"))
        return fail(error, "will not export over the config.gin in '%s', which is no export",
                    folder);
    return make_folders(folder, error) &&
           write_model_files(session, folder,
                             is_encoder_alone ? program->encoder_config : program->model_config) &&
           (!exports_config || write_text_file(folder, "config.gin", program->config, error)) &&
           write_exported_weights(session, folder, is_encoder_alone);
}

bool export_command(struct session *session) {
    return session_open(session, false) && load_trained(session) &&
           export_model(session, session->options.file, false);
}
