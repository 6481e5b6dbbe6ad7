/* A transformer's sizes, from a config.json. Whatever would change the arithmetic in a way that
 * ginc does not follow is refused. */
#include "models/transformer.h"
#include "ops/ops.h"
#include "support/config_limits.h"
#include "support/json_text.h"
#include "support/text.h"

struct reader {
    struct diag *diag;
    json_t *config;
    const char *origin;
    struct span span;
};

static double read_number(const struct reader *reader, const char *key, double fallback, double low,
                          double high, bool is_whole) {
    const json_t *value = key ? json_object_get(reader->config, key) : NULL;
    if (!value || json_is_null(value))
        return fallback;
    double number = json_number_value(value);
    if ((is_whole ? json_is_integer(value) : json_is_number(value)) && number >= low &&
        number <= high)
        return number;
    diag_error(reader->diag, reader->span, "%s: %s must be %s from %.0f to the limit of %g",
               reader->origin, key, is_whole ? "an integer" : "a number", low, high);
    return high;
}

static size_t read_size(const struct reader *reader, const char *key, size_t fallback,
                        double high) {
    return (size_t)read_number(reader, key, (double)fallback, 1, high, true);
}

static double read_rate(const struct reader *reader, const char *key, double fallback) {
    return read_number(reader, key, fallback, 0, 0.999, false);
}

static activation_function *read_activation(const struct reader *reader, const char *key) {
    static const struct {
        const char *name;
        activation_function *function;
    } known[] = {{"gelu", gelu},
                 {"gelu_new", gelu_tanh},
                 {"gelu_pytorch_tanh", gelu_tanh},
                 {"gelu_fast", gelu_tanh},
                 {"relu", relu}};
    const char *name = json_string_value(json_object_get(reader->config, key));
    for (size_t i = 0; name && i < COUNT_OF(known); i++)
        if (equal(name, known[i].name))
            return known[i].function;
    diag_error(reader->diag, reader->span, "%s: ginc lacks the activation '%s'", reader->origin,
               name ? name : "");
    return gelu;
}

static void refuse_variants(const struct reader *reader) {
    json_t *usual =
        json_pack("{ss sb sb sb s{} sn}", "position_embedding_type", "absolute",
                  "add_cross_attention", 0, "scale_attn_weights", 1,
                  "scale_attn_by_inverse_layer_idx", 0, "pruned_heads", "quantization_config");
    if (!find_architecture(json_string_value(json_object_get(reader->config, "model_type")))
             ->is_decoder)
        json_object_set_new(usual, "is_decoder", json_false());
    json_object_set(usual, "embedding_size", json_object_get(reader->config, "hidden_size"));
    const char *key;
    const json_t *wanted;
    json_object_foreach(usual, key, wanted) {
        const json_t *found = json_object_get(reader->config, key);
        if (found && !json_is_null(found) && !json_equal(found, wanted))
            diag_error(reader->diag, reader->span, "%s: ginc lacks this model's %s", reader->origin,
                       key);
    }
    json_decref(usual);
}

static void read_attention_layers(const struct reader *reader, struct transformer *model) {
    const json_t *listed = json_object_get(reader->config, "attention_layers");
    bool *attends = NEW_ARRAY(reader->diag->arena, bool, model->layers);
    for (size_t i = 0; i < model->layers; i++)
        attends[i] = model->mixer.kind == MIX_ATTENTION;
    bool is_sound = !listed || json_is_array(listed);
    for (size_t i = 0; is_sound && i < json_array_size(listed); i++) {
        size_t layer = (size_t)json_integer_value(json_array_get(listed, i));
        is_sound = json_is_integer(json_array_get(listed, i)) && layer < model->layers;
        attends[is_sound ? layer : 0] = true;
    }
    if (!is_sound)
        diag_error(reader->diag, reader->span, "%s: attention_layers must list numbers of layers",
                   reader->origin);
    model->attends = attends;
}

static void read_mixing(const struct reader *reader, struct transformer *model) {
    const char *name = json_string_value(json_object_get(reader->config, "mixing"));
    enum mixer_kind kind = name ? 0 : MIX_FOURIER;
    while (name && kind < MIXER_KINDS && !equal(name, mixer_names[kind]))
        kind++;
    if (kind == MIXER_KINDS)
        diag_error(reader->diag, reader->span, "%s: ginc lacks the mixing '%s'", reader->origin,
                   name);
    model->mixer = (struct mixer){
        kind, .order = read_number(reader, "fractional_order", 1, -4, 4, false),
        .learns_order = json_is_true(json_object_get(reader->config, "learns_order"))};
    model->padding_id = (size_t)read_number(reader, "pad_token_id", 0, 0, 1 << 24, true);
    read_attention_layers(reader, model);
}

static void read_fields(const struct reader *reader, struct transformer *model) {
    const struct architecture *architecture = model->architecture;
    const struct config_keys *keys = &architecture->keys;
    model->layers = read_size(reader, keys->layers, 1, MAX_LAYERS);
    model->width = read_size(reader, keys->width, 1, 1e6);
    model->heads = read_size(reader, keys->heads, 1, 1e6);
    model->ffn_width = read_size(reader, keys->ffn_width, 4 * model->width, 4e6);
    model->positions = read_size(reader, keys->positions, 1, 1e6);
    model->vocabulary = read_size(reader, "vocab_size", 1, 1 << 24);
    model->token_types =
        architecture->names.types ? read_size(reader, "type_vocab_size", 1, 1e6) : 0;
    if (architecture->positions_follow_padding)
        model->first_position = 1 + (size_t)read_number(reader, "pad_token_id", 1, 0,
                                                        (double)model->positions - 2, true);
    model->epsilon = read_number(reader, keys->epsilon, 1e-12, 0, 1, false);
    model->init_stddev = read_number(reader, "initializer_range", 0.02, 0, 100, false);
    model->dropout = read_rate(reader, keys->dropout, 0);
    model->attention_dropout = read_rate(reader, keys->attention_dropout, 0);
    model->embedding_dropout = read_rate(reader, keys->embedding_dropout, 0);
    model->head_dropout = read_rate(reader, keys->head_dropout, model->dropout);
    model->token_head_dropout = read_rate(reader, "classifier_dropout", model->dropout);
    model->span_head_dropout = read_rate(reader, "qa_dropout", 0);
    model->activation = read_activation(reader, keys->activation);
    model->ties_embeddings = !json_is_false(json_object_get(reader->config, "tie_word_embeddings"));
    model->is_causal = architecture->is_decoder;
    if (architecture->names.mixer)
        read_mixing(reader, model);
    if (model->width % model->heads)
        diag_error(reader->diag, reader->span, "%s: %zu heads do not divide a width of %zu",
                   reader->origin, model->heads, model->width);
}

void set_config_dropout(json_t *config, const struct architecture *architecture, double rate) {
    const struct config_keys *keys = &architecture->keys;
    const char *names[] = {keys->dropout, keys->attention_dropout, keys->embedding_dropout,
                           keys->head_dropout};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i])
            json_object_set_new(config, names[i], json_real(rate));
    if (json_object_get(config, "qa_dropout"))
        json_object_set_new(config, "qa_dropout", json_real(rate));
}

bool read_transformer(struct diag *diag, json_t *config, const char *origin, struct span span,
                      struct transformer *model) {
    int errors = diag->errors;
    const char *type = json_string_value(json_object_get(config, "model_type"));
    *model = (struct transformer){find_architecture(type), .width_span = span, .heads_span = span,
                                  .ffn_span = span};
    if (!model->architecture) {
        bool is_composed = type && equal(type, composed_architecture.model_type);
        diag_error_hint(
            diag, span,
            is_composed ? "include its config.gin, and set train.init_checkpoint to its folder"
                        : arena_printf(diag->arena, "choose a model of one of these types: %s",
                                       list_architectures(diag->arena)),
            "%s: ginc lacks the architecture '%s'", origin, type ? type : "(no model_type)");
        json_decref(config);
        return false;
    }
    json_object_update_missing_new(config, json_loads(model->architecture->defaults, 0, NULL));
    struct reader reader = {diag, config, origin, span};
    refuse_variants(&reader);
    read_fields(&reader, model);
    model->config = json_to_text(diag->arena, config, JSON_READABLE);
    return diag->errors == errors;
}
