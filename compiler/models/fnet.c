/* FNet: BERT with a Fourier transform in place of attention. The varied kind has other mixers, and
 * attention in some layers. */
#include "models/bert.h"
#include "support/text.h"

static struct mixer_spec read_mixer(const struct config_reader *reader) {
    const char *name = json_string_value(json_object_get(reader->config, "mixing"));
    enum mixer_kind kind = name ? 0 : MIX_FOURIER;
    while (name && kind < MIXER_KINDS && !equal(name, mixer_names[kind]))
        kind++;
    if (kind == MIXER_KINDS)
        diag_error(reader->diag, reader->span, "%s: ginc lacks the mixing '%s'", reader->origin,
                   name);
    return (struct mixer_spec){.kind = kind,
                               .order = read_number(reader, "fractional_order", 1, -4, 4),
                               .learns_order =
                                   json_is_true(json_object_get(reader->config, "learns_order")),
                               .order_path = "fnet.encoder"};
}

/* By layer. */
static const bool *read_attention_layers(const struct config_reader *reader, size_t layers) {
    const json_t *listed = json_object_get(reader->config, "attention_layers");
    bool *attends = NEW_ARRAY(reader->arena, bool, layers);
    bool is_sound = !listed || json_is_array(listed);
    for (size_t i = 0; is_sound && i < json_array_size(listed); i++) {
        size_t layer = (size_t)json_integer_value(json_array_get(listed, i));
        is_sound = json_is_integer(json_array_get(listed, i)) && layer < layers;
        attends[is_sound ? layer : 0] = true;
    }
    if (!is_sound)
        diag_error(reader->diag, reader->span, "%s: attention_layers must list numbers of layers",
                   reader->origin);
    return attends;
}

static void read_fnet(const struct config_reader *reader, struct model *model) {
    struct arena *arena = reader->arena;
    struct bert_parts parts = read_bert_parts(reader, model);
    struct mixer_spec mixer = read_mixer(reader);
    model->padding_id = read_integer(reader, "pad_token_id", 0, 0, 1 << 24);
    parts.words.freezes_padding = model->mixes_padding = mixes_padding(mixer.kind);
    parts.projection = "projection";

    struct block_spec attending = parts.block;
    attending.mixing.norm = "fourier.output.LayerNorm";
    attending.mixing.dropout = 0;
    if (!model->family->keys.heads)
        attending.mixing.body.attention.dropout = 0;
    struct block_spec mixing = attending;
    mixing.mixing.scope = "mixing";
    mixing.mixing.body = (struct layer){build_mixer, "fourier.self", .mixer = mixer};

    const bool *attends = read_attention_layers(reader, parts.layers);
    struct layer *blocks = NEW_ARRAY(arena, struct layer, parts.layers);
    size_t attention_layers = 0;
    for (size_t i = 0; i < parts.layers; i++) {
        bool has_attention = attends[i] || mixer.kind == MIX_ATTENTION;
        blocks[i] = transformer_block(arena, has_attention ? &attending : &mixing, i);
        attention_layers += has_attention;
    }
    assemble_bert(arena, &parts,
                  (struct layer){build_serial, "encoder.layer", .layers = {blocks, parts.layers}},
                  model);
    add_bert_heads(arena, &parts, parts.dropout, model);
    if (mixer.kind < MIXER_KINDS)
        model->summary = arena_printf(arena, "%s; mixing: %s; layers with attention: %zu",
                                      model->summary, mixer_names[mixer.kind], attention_layers);
}

// clang-format off
#define FNET                                                                                       \
    .class_prefix = "FNet",                                                                        \
    .prefix = "fnet.",                                                                             \
    .defaults = "{\"num_hidden_layers\": 12, \"hidden_size\": 768, \"intermediate_size\": 3072, "  \
                "\"max_position_embeddings\": 512, \"type_vocab_size\": 4, \"vocab_size\": 32000, "\
                "\"layer_norm_eps\": 1e-12, \"hidden_act\": \"gelu_new\", \"pad_token_id\": 3, "   \
                "\"hidden_dropout_prob\": 0.1}",                                                   \
    .required = BERT_REQUIRED,                                                                     \
    .other_keys = "actual_seq_length attention_layers attention_probs_dropout_prob "               \
                  "fractional_order learns_order mixing padded_length tpu_short_seq_length "       \
                  "use_fft use_latest use_tpu_fourier_optimizations",                              \
    .read = read_fnet,                                                                             \
    .tokenizer = &(const struct tokenizer_defaults){                                               \
        .files = SENTENCEPIECE_FILES, .pad = "<pad>", .unk = "<unk>", .cls = "[CLS]",              \
        .sep = "[SEP]", .mask = "[MASK]"},                                                         \
    .default_adapter_targets = {"intermediate.dense", "output.dense"},                             \
    .module_examples = {"intermediate.dense", "output.dense"},                                     \
    .always_has_pooler = true
// clang-format on

const struct family fnet_family = {.model_type = "fnet",
                                   .keys = BERT_SIZE_KEYS(NULL),
                                   .dropout_keys = {"hidden_dropout_prob"},
                                   FNET};
const struct family varied_fnet_family = {
    .model_type = "ginc-fnet",
    .keys = BERT_SIZE_KEYS("num_attention_heads"),
    .dropout_keys = {"hidden_dropout_prob", "attention_probs_dropout_prob"},
    FNET};
