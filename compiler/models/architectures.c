#include "models/transformer.h"
#include "ops/ops.h"
#include "support/text.h"

#define BERT_DEFAULTS                                                                              \
    "\"num_hidden_layers\": 12, \"hidden_size\": 768, \"num_attention_heads\": 12, "               \
    "\"intermediate_size\": 3072, \"max_position_embeddings\": 512, \"type_vocab_size\": 2, "      \
    "\"layer_norm_eps\": 1e-12, \"hidden_act\": \"gelu\", \"hidden_dropout_prob\": 0.1, "          \
    "\"attention_probs_dropout_prob\": 0.1"

// clang-format off
#define BERT_ENCODER                                                                               \
    .keys = {"num_hidden_layers", "hidden_size", "num_attention_heads", "intermediate_size",       \
             "max_position_embeddings", "layer_norm_eps", "hidden_act", "hidden_dropout_prob",     \
             "attention_probs_dropout_prob", "hidden_dropout_prob", "classifier_dropout"},         \
    .names = {"embeddings.word_embeddings", "embeddings.position_embeddings",                      \
              "embeddings.token_type_embeddings", "embeddings.LayerNorm", NULL, "encoder.layer",   \
              {"attention.self.query", "attention.self.key", "attention.self.value"},              \
              "attention.output.dense", "attention.output.LayerNorm", "intermediate.dense",        \
              "output.dense", "output.LayerNorm"},                                                 \
    .default_adapter_targets = {"query", "value"},                                                 \
    .pooler = "pooler.dense",                                                                      \
    .class_activation = hyperbolic_tangent

#define ROBERTA                                                                                    \
    BERT_ENCODER,                                                                                  \
    .prefix = "roberta.",                                                                          \
    .positions_follow_padding = true,                                                              \
    .class_dense = "classifier.dense", .class_out = "classifier.out_proj",                         \
    .drops_before_class_dense = true,                                                              \
    .lm_dense = "lm_head.dense", .lm_norm = "lm_head.layer_norm", .lm_bias = "lm_head",            \
    .lm_matrix = "lm_head.decoder"

#define BERT_HEADS                                                                                 \
    .class_out = "classifier",                                                                     \
    .lm_dense = "cls.predictions.transform.dense",                                                 \
    .lm_norm = "cls.predictions.transform.LayerNorm",                                              \
    .lm_bias = "cls.predictions", .lm_matrix = "cls.predictions.decoder",                          \
    .sentence_head = "cls.seq_relationship"

#define FNET(heads, attention_dropout)                                                             \
    .prefix = "fnet.",                                                                             \
    .defaults = "{\"num_hidden_layers\": 12, \"hidden_size\": 768, \"intermediate_size\": 3072, "  \
                "\"max_position_embeddings\": 512, \"type_vocab_size\": 4, \"vocab_size\": 32000, "\
                "\"layer_norm_eps\": 1e-12, \"hidden_act\": \"gelu_new\", \"pad_token_id\": 3, "   \
                "\"hidden_dropout_prob\": 0.1}",                                                   \
    .keys = {"num_hidden_layers", "hidden_size", heads, "intermediate_size",                       \
             "max_position_embeddings", "layer_norm_eps", "hidden_act", "hidden_dropout_prob",     \
             attention_dropout, "hidden_dropout_prob"},                                            \
    .names = {"embeddings.word_embeddings", "embeddings.position_embeddings",                      \
              "embeddings.token_type_embeddings", "embeddings.LayerNorm", NULL, "encoder.layer",   \
              {"attention.self.query", "attention.self.key", "attention.self.value"},              \
              "attention.output.dense", "fourier.output.LayerNorm", "intermediate.dense",          \
              "output.dense", "output.LayerNorm", "embeddings.projection", "fourier.self"},        \
    .skips_attention_output_dropout = true,                                                        \
    .default_adapter_targets = {"intermediate.dense", "output.dense"},                             \
    .pooler = "pooler.dense", .always_has_pooler = true,                                           \
    BERT_HEADS

const struct architecture composed_architecture = {
    "ginc-composed", "Composed", "ComposedForCausalLM",
    .prefix = "encoder.",
    .names = {.qkv = {"query"}, .down = "down"},
    .default_adapter_targets = {"query", "value"},
    .class_out = "classifier",
    .lm_bias = "lm_head", .lm_matrix = "lm_head", .sentence_head = "sentence_head",
};

static const struct architecture architectures[] = {
    {
        "bert", "Bert",
        .prefix = "bert.",
        .defaults = "{" BERT_DEFAULTS ", \"vocab_size\": 30522}",
        BERT_ENCODER,
        BERT_HEADS,
    },
    {
        "roberta", "Roberta",
        .defaults = "{" BERT_DEFAULTS ", \"vocab_size\": 50265, \"pad_token_id\": 1}",
        ROBERTA,
    },
    {
        "xlm-roberta", "XLMRoberta",
        .defaults = "{" BERT_DEFAULTS ", \"vocab_size\": 30522, \"pad_token_id\": 1}",
        ROBERTA,
    },
    {
        "distilbert", "DistilBert",
        .prefix = "distilbert.",
        .defaults = "{\"n_layers\": 6, \"dim\": 768, \"n_heads\": 12, \"hidden_dim\": 3072, "
                    "\"max_position_embeddings\": 512, \"vocab_size\": 30522, "
                    "\"activation\": \"gelu\", \"dropout\": 0.1, \"attention_dropout\": 0.1, "
                    "\"seq_classif_dropout\": 0.2, \"qa_dropout\": 0.1}",
        .keys = {"n_layers", "dim", "n_heads", "hidden_dim", "max_position_embeddings", NULL,
                 "activation", "dropout", "attention_dropout", "dropout", "seq_classif_dropout"},
        .names = {"embeddings.word_embeddings", "embeddings.position_embeddings", NULL,
                  "embeddings.LayerNorm", NULL, "transformer.layer",
                  {"attention.q_lin", "attention.k_lin", "attention.v_lin"},
                  "attention.out_lin", "sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"},
        .skips_attention_output_dropout = true,
        .default_adapter_targets = {"q_lin", "v_lin"},
        .class_dense = "pre_classifier", .class_out = "classifier", .class_activation = relu,
        .lm_dense = "vocab_transform", .lm_norm = "vocab_layer_norm",
        .lm_bias = "vocab_projector", .lm_matrix = "vocab_projector",
    },
    {
        "gpt2", "GPT2", "GPT2LMHeadModel",
        .prefix = "transformer.",
        .defaults = "{\"n_layer\": 12, \"n_embd\": 768, \"n_head\": 12, \"n_positions\": 1024, "
                    "\"vocab_size\": 50257, \"layer_norm_epsilon\": 1e-5, "
                    "\"activation_function\": \"gelu_new\", \"resid_pdrop\": 0.1, "
                    "\"attn_pdrop\": 0.1, \"embd_pdrop\": 0.1}",
        .keys = {"n_layer", "n_embd", "n_head", "n_inner", "n_positions", "layer_norm_epsilon",
                 "activation_function", "resid_pdrop", "attn_pdrop", "embd_pdrop", NULL},
        .names = {"wte", "wpe", NULL, NULL, "ln_f", "h",
                  {"attn.c_attn", "attn.c_attn", "attn.c_attn"},
                  "attn.c_proj", "ln_1", "mlp.c_fc", "mlp.c_proj", "ln_2"},
        .is_decoder = true,
        .default_adapter_targets = {"c_attn"},
        .class_out = "score",
        .lm_matrix = "lm_head",
    },
    {"fnet", "FNet", FNET(NULL, NULL)},
    {VARIED_FNET, "FNet", FNET("num_attention_heads", "attention_probs_dropout_prob")},
};
// clang-format on

const struct architecture *find_architecture(const char *model_type) {
    for (size_t i = 0; model_type && i < COUNT_OF(architectures); i++)
        if (equal(architectures[i].model_type, model_type))
            return &architectures[i];
    return NULL;
}

const char *list_architectures(struct arena *arena) {
    struct text out = {.arena = arena};
    for (size_t i = 0; i < COUNT_OF(architectures); i++)
        text_printf(&out, "%s%s", i ? ", " : "", architectures[i].model_type);
    return out.data;
}
