/* BERT. */
#include "models/bert.h"

const struct tokenizer_defaults bert_tokenizer = {.files = WORDPIECE_FILES,
                                                  .pad = "[PAD]",
                                                  .unk = "[UNK]",
                                                  .cls = "[CLS]",
                                                  .sep = "[SEP]",
                                                  .mask = "[MASK]"};

struct bert_parts read_bert_parts(const struct config_reader *reader, struct model *model) {
    double dropout = read_rate(reader, "hidden_dropout_prob", 0);
    struct sizes sizes = read_sizes(reader, dropout, model);
    model->token_types = read_integer(reader, "type_vocab_size", 1, 1, 1000000);
    struct attention_spec attention = {
        .heads = model->attention_heads,
        .dropout = read_rate(reader, "attention_probs_dropout_prob", 0),
        .query = "self.query",
        .key = "self.key",
        .value = "self.value",
        .output = "output.dense",
    };
    struct ffn_spec ffn = {
        .width = sizes.ffn_width,
        .activation = read_activation(reader, "hidden_act"),
        .up = "intermediate.dense",
        .down = "output.dense",
    };
    struct block_spec block = {
        .mixing = {.scope = "attention",
                   .body = {build_attention, "attention", .attention = attention},
                   .norm = "attention.output.LayerNorm",
                   .dropout = dropout,
                   .span = model->spans.heads},
        .ffn = {.scope = "ffn",
                .body = {build_ffn, .ffn = ffn},
                .norm = "output.LayerNorm",
                .dropout = dropout,
                .span = model->spans.ffn},
        .norm = {read_number(reader, "layer_norm_eps", 1e-12, 0, 1)},
    };
    return (struct bert_parts){
        .layers = sizes.layers,
        .words = {.width = model->width,
                  .words = "word_embeddings",
                  .types = "token_type_embeddings",
                  .type_count = model->token_types},
        .positions = {sizes.positions},
        .dropout = dropout,
        .block = block,
    };
}

void assemble_bert(struct arena *arena, const struct bert_parts *parts, struct layer stack,
                   struct model *model) {
    struct layer projection = {parts->projection ? build_dense : build_serial, parts->projection,
                               .dense = {model->width}};
    struct layer embeddings = {build_serial, "embeddings", .scope = "embeddings",
                               .span = model->spans.width};
    embeddings.layers =
        LAYERS(arena, {build_embedding, .embedding = parts->words},
               {build_learned_positions, "position_embeddings", .positions = parts->positions},
               {build_norm, "LayerNorm", .norm = parts->block.norm}, projection,
               {build_dropout, .rate = parts->dropout});
    model->encoder = (struct layer){build_serial, model->family->prefix,
                                    .layers = LAYERS(arena, embeddings, stack)};
    model->words = arena_printf(arena, "%sembeddings.word_embeddings", model->family->prefix);
}

struct layer bert_pooler(struct arena *arena, const struct model *model) {
    struct layer dense = {build_dense, arena_printf(arena, "%spooler.dense", model->family->prefix),
                          .is_pooler = true, .dense = {model->width, hyperbolic_tangent}};
    return (struct layer){build_serial, .scope = "pooler",
                          .layers = LAYERS(arena, {build_pooling, .pooling = POOL_FIRST}, dense)};
}

struct layer first_token_head(struct arena *arena, double first_dropout, struct layer dense,
                              double dropout) {
    struct layer_list first = LAYERS(arena, {build_pooling, .pooling = POOL_FIRST},
                                     {build_dropout, .rate = first_dropout});
    struct layer_list second = LAYERS(arena, dense, {build_dropout, .rate = dropout});
    return (struct layer){build_serial,
                          .layers =
                              LAYERS(arena, {build_serial, .scope = "first_token", .layers = first},
                                     {build_serial, .scope = "pre_classifier", .layers = second})};
}

void add_bert_heads(struct arena *arena, const struct bert_parts *parts, double dropout,
                    struct model *model) {
    struct heads *heads = &model->heads;
    struct dense_spec transform = {model->width, parts->block.ffn.body.ffn.activation};
    heads->pooler = bert_pooler(arena, model);
    heads->before_classifier =
        (struct layer){build_serial, .scope = "pooler",
                       .layers = LAYERS(arena, heads->pooler, {build_dropout, .rate = dropout})};
    heads->classifier = "classifier";
    heads->before_logits =
        (struct layer){build_serial, "cls.predictions.transform",
                       .layers = LAYERS(arena, {build_dense, "dense", .dense = transform},
                                        {build_norm, "LayerNorm", .norm = parts->block.norm})};
    heads->lm_matrix = "cls.predictions.decoder";
    heads->lm_bias = "cls.predictions";
    heads->sentence_head = "cls.seq_relationship";
}

static void read_bert(const struct config_reader *reader, struct model *model) {
    struct arena *arena = reader->arena;
    struct bert_parts parts = read_bert_parts(reader, model);
    assemble_bert(arena, &parts,
                  transformer_stack(arena, "encoder.layer", &parts.block, parts.layers), model);
    model->heads.token_dropout = read_rate(reader, "classifier_dropout", parts.dropout);
    add_bert_heads(arena, &parts, model->heads.token_dropout, model);
}

const struct family bert_family = {
    .model_type = "bert",
    .class_prefix = "Bert",
    .prefix = "bert.",
    .defaults = "{" BERT_DEFAULTS ", \"vocab_size\": 30522}",
    .required = BERT_REQUIRED,
    .keys = BERT_SIZE_KEYS("num_attention_heads"),
    .dropout_keys = BERT_DROPOUT_KEYS,
    .read = read_bert,
    .tokenizer = &bert_tokenizer,
    .default_adapter_targets = {"query", "value"},
    .module_examples = {"attention.self.query", "output.dense"},
};
