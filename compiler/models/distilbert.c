/* DistilBERT: BERT under other names, with no token types, no pooler, and no dropout after
 * attention. */
#include "models/bert.h"

static struct block_spec read_block(const struct config_reader *reader, const struct model *model,
                                    size_t ffn_width, double dropout) {
    struct attention_spec attention = {
        .heads = model->attention_heads,
        .dropout = read_rate(reader, "attention_dropout", 0),
        .query = "q_lin",
        .key = "k_lin",
        .value = "v_lin",
        .output = "out_lin",
    };
    struct ffn_spec ffn = {.width = ffn_width,
                           .activation = read_activation(reader, "activation"),
                           .up = "lin1",
                           .down = "lin2"};
    return (struct block_spec){
        .mixing = {.scope = "attention",
                   .body = {build_attention, "attention", .attention = attention},
                   .norm = "sa_layer_norm",
                   .span = model->spans.heads},
        .ffn = {.scope = "ffn",
                .body = {build_ffn, "ffn", .ffn = ffn},
                .norm = "output_layer_norm",
                .dropout = dropout,
                .span = model->spans.ffn},
        .norm = {1e-12},
    };
}

static void read_distilbert(const struct config_reader *reader, struct model *model) {
    struct arena *arena = reader->arena;
    double dropout = read_rate(reader, "dropout", 0);
    struct sizes sizes = read_sizes(reader, dropout, model);
    struct bert_parts parts = {
        .words = {.width = model->width, .words = "word_embeddings"},
        .positions = {sizes.positions},
        .dropout = dropout,
        .block = read_block(reader, model, sizes.ffn_width, dropout),
    };
    assemble_bert(arena, &parts,
                  transformer_stack(arena, "transformer.layer", &parts.block, sizes.layers), model);

    struct heads *heads = &model->heads;
    struct layer dense = {build_dense, "pre_classifier", .dense = {model->width, relu}};
    struct dense_spec transform = {model->width, parts.block.ffn.body.ffn.activation};
    heads->pooler = (struct layer){build_pooling, .pooling = POOL_FIRST};
    heads->before_classifier =
        first_token_head(arena, 0, dense, read_rate(reader, "seq_classif_dropout", dropout));
    heads->classifier = "classifier";
    heads->span_dropout = read_rate(reader, "qa_dropout", 0);
    heads->before_logits = (struct layer){
        build_serial, .layers = LAYERS(arena, {build_dense, "vocab_transform", .dense = transform},
                                       {build_norm, "vocab_layer_norm", .norm = parts.block.norm})};
    heads->lm_matrix = heads->lm_bias = "vocab_projector";
}

const struct family distilbert_family = {
    .model_type = "distilbert",
    .class_prefix = "DistilBert",
    .prefix = "distilbert.",
    .defaults = "{\"n_layers\": 6, \"dim\": 768, \"n_heads\": 12, \"hidden_dim\": 3072, "
                "\"max_position_embeddings\": 512, \"vocab_size\": 30522, "
                "\"activation\": \"gelu\", \"dropout\": 0.1, \"attention_dropout\": 0.1, "
                "\"seq_classif_dropout\": 0.2, \"qa_dropout\": 0.1}",
    .required = BERT_REQUIRED,
    .other_keys = "sinusoidal_pos_embds tie_weights_", /* a file has the sinusoids as weights */
    .keys = {.layers = "n_layers",
             .width = "dim",
             .heads = "n_heads",
             .ffn_width = "hidden_dim",
             .positions = "max_position_embeddings"},
    .dropout_keys = {"dropout", "attention_dropout", "seq_classif_dropout"},
    .read = read_distilbert,
    .tokenizer = &bert_tokenizer,
    .default_adapter_targets = {"q_lin", "v_lin"},
    .module_examples = {"attention.q_lin", "ffn.lin2"},
};
