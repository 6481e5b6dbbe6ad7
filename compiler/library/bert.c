/* BERT, with the tensors' names and the config of transformers' BertModel. */
#include "library/layers.h"
#include "library/library.h"
#include "support/config_limits.h"

enum { TOKEN_TYPES = 2 };
static const double epsilon = 1e-12;

static bool prepare_bert(struct experiment *experiment, struct object *model) {
    struct diag *diag = experiment->diag;
    int errors = diag->errors;
    size_t width = arg_size(model, "hidden_size"), heads = arg_size(model, "num_heads");
    if (arg_is_none(model, "intermediate_size"))
        infer_arg(model, "intermediate_size",
                  value_int(diag->arena, 4 * (int64_t)width, model->span));
    if (arg_is_none(model, "vocab_size"))
        infer_arg(model, "vocab_size",
                  value_int(diag->arena, (int64_t)experiment->vocabulary_size, model->span));

    if (arg_size(model, "num_layers") > MAX_LAYERS)
        diag_error(diag, arg_span(model, "num_layers"),
                   "Bert.num_layers is past the limit of %d layers", MAX_LAYERS);
    if (width % heads)
        diag_error(diag,
                   arg_span(model, arg_is_bound(model, "num_heads") ? "num_heads" : "hidden_size"),
                   "Bert.num_heads, %zu, does not divide Bert.hidden_size, %zu", heads, width);
    if (experiment->settings.max_length > arg_size(model, "max_positions"))
        diag_error_hint(diag,
                        arg_is_bound(experiment->train, "max_length")
                            ? arg_span(experiment->train, "max_length")
                            : arg_span(model, "max_positions"),
                        "lower train.max_length, or raise Bert.max_positions",
                        "train.max_length, %zu, is past the model's table of %zu positions",
                        experiment->settings.max_length, arg_size(model, "max_positions"));
    if (arg_size(model, "vocab_size") < experiment->vocabulary_size)
        diag_error(diag, arg_span(model, "vocab_size"),
                   "Bert.vocab_size is less than the tokenizer's %zu tokens",
                   experiment->vocabulary_size);
    return diag->errors == errors;
}

static struct node *embed(struct graph *g, const struct object *model) {
    size_t width = arg_size(model, "hidden_size");
    g->scope = "embeddings";
    g->span = arg_span(model, "hidden_size");
    struct node *words =
        named(g, "words",
              embedding(g, "bert.embeddings.word_embeddings", input(g, GINC_TOKEN_IDS),
                        arg_size(model, "vocab_size"), width));
    struct node *types = named(g, "types",
                               embedding(g, "bert.embeddings.token_type_embeddings",
                                         input(g, GINC_TOKEN_TYPES), TOKEN_TYPES, width));
    struct node *positions =
        named(g, "positions",
              embedding(g, "bert.embeddings.position_embeddings", input(g, GINC_TOKEN_POSITIONS),
                        arg_size(model, "max_positions"), width));
    struct node *sum = named(g, "sum", add(g, add(g, words, types), positions));
    return dropout(g, normalize(g, "bert.embeddings.LayerNorm", sum, epsilon),
                   arg_real(model, "dropout"));
}

/* Projects `y` back to the width of `x`, adds it to `x`, and normalises. */
static struct node *close_block(struct graph *g, const struct object *model, const char *path,
                                struct node *x, struct node *y) {
    y = named(g, "dense", dense(g, arena_printf(g->arena, "%s.dense", path), y, x->shape.cols));
    y = named(g, "sum", add(g, dropout(g, y, arg_real(model, "dropout")), x));
    return normalize(g, arena_printf(g->arena, "%s.LayerNorm", path), y, epsilon);
}

static struct node *encoder_layer(struct graph *g, const struct object *model, size_t index,
                                  struct node *x) {
    static const char *const projections[] = {"query", "key", "value"};
    const char *path = arena_printf(g->arena, "bert.encoder.layer.%zu", index);
    set_scope(g, "layer_%zu.attention", index);
    g->span = arg_span(model, "num_heads");
    struct node *qkv[3];
    for (size_t i = 0; i < 3; i++)
        qkv[i] =
            named(g, projections[i],
                  dense(g, arena_printf(g->arena, "%s.attention.self.%s", path, projections[i]), x,
                        x->shape.cols));
    struct node *context = self_attention(g, qkv[0], qkv[1], qkv[2], arg_size(model, "num_heads"),
                                          arg_real(model, "dropout"));
    x = close_block(g, model, arena_printf(g->arena, "%s.attention.output", path), x,
                    named(g, "context", context));

    set_scope(g, "layer_%zu.ffn", index);
    g->span = arg_span(model, arg_is_bound(model, "intermediate_size") ? "intermediate_size"
                                                                       : "hidden_size");
    struct node *up = dense(g, arena_printf(g->arena, "%s.intermediate.dense", path), x,
                            arg_size(model, "intermediate_size"));
    return close_block(g, model, arena_printf(g->arena, "%s.output", path), x,
                       gelu(g, named(g, "up", up)));
}

static struct node *encode(struct graph *g, const struct object *model) {
    struct node *x = embed(g, model);
    for (size_t i = 0; i < arg_size(model, "num_layers"); i++)
        x = encoder_layer(g, model, i, x);
    return x;
}

static struct node *classify(struct graph *g, const struct object *model, struct node *encoded,
                             size_t class_count) {
    g->scope = "pooler";
    struct node *first = gather(g, encoded, input(g, GINC_FIRST_TOKENS));
    struct node *pooled =
        hyperbolic_tangent(g, dense(g, "bert.pooler.dense", first, first->shape.cols));
    pooled = dropout(g, pooled, arg_real(model, "dropout"));
    g->scope = "classifier";
    return dense(g, "classifier", pooled, class_count);
}

static void describe_bert(const struct experiment *experiment, const struct object *model,
                          json_t *config) {
    static const char *const sizes[][2] = {
        {"num_hidden_layers", "num_layers"},          {"hidden_size", "hidden_size"},
        {"num_attention_heads", "num_heads"},         {"intermediate_size", "intermediate_size"},
        {"max_position_embeddings", "max_positions"}, {"vocab_size", "vocab_size"},
    };
    json_object_set_new(config, "model_type", json_string("bert"));
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        json_object_set_new(config, sizes[i][0], json_integer(arg_int(model, sizes[i][1])));
    double rate = arg_real(model, "dropout");
    json_object_update_new(config, json_pack("{si si ss sf sf sf sf}", "type_vocab_size",
                                             TOKEN_TYPES, "pad_token_id", experiment->padding_id,
                                             "hidden_act", "gelu", "hidden_dropout_prob", rate,
                                             "attention_probs_dropout_prob", rate, "layer_norm_eps",
                                             epsilon, "initializer_range", initial_deviation));
}

const struct configurable bert = {
    .name = "Bert",
    .type = TYPE_MODEL,
    .hooks = &(const struct model_hooks){prepare_bert, encode, classify, "Bert", describe_bert},
    .doc = "BERT's encoder, with fresh weights. The defaults are BERT-Base's.",
    .params =
        (const struct param[]){
            {"num_layers", TYPE_INT, "12", "[1, inf)", .doc = "Encoder layers, up to 4,096."},
            {"hidden_size", TYPE_INT, "768", "[1, 1e6]",
             .doc = "The width of each token's vector."},
            {"num_heads", TYPE_INT, "12", "[1, 1e6]",
             .doc = "Attention heads, which must divide the width."},
            {"intermediate_size", TYPE_INT | TYPE_NONE, "None", "[1, 4e6]",
             .doc = "The feed-forward width. None is 4 times `hidden_size`."},
            {"max_positions", TYPE_INT, "512", "[1, 1e6]", .doc = "Rows in the position table."},
            {"vocab_size", TYPE_INT | TYPE_NONE, "None", "[1, 1e8]",
             .doc = "Rows in the embedding. None is the tokenizer's count."},
            {"dropout", TYPE_FLOAT, "0.1", "[0, 0.999]",
             .doc = "The share that training drops, of attention weights too."},
            {0},
        },
};
