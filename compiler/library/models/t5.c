/* T5, with fresh weights. */
#include "library/models/models.h"

#include "support/text.h"

static bool prepare_t5(struct experiment *experiment, struct object *model) {
    struct arena *arena = experiment->arena;
    bool is_original = equal(arg_string(model, "version"), "1.0");
    if (arg_is_none(model, "num_decoder_layers"))
        infer_arg(model, "num_decoder_layers", arg(model, "num_layers"));
    size_t width = arg_size(model, "hidden_size"), heads = arg_size(model, "num_heads");
    if (arg_is_none(model, "head_dim") && width % heads)
        return diag_error_hint(
            experiment->diag,
            arg_span(model, arg_is_bound(model, "num_heads") ? "num_heads" : "hidden_size"),
            "or set T5.head_dim", "T5.num_heads, %zu, does not divide T5.hidden_size, %zu", heads,
            width);
    if (arg_is_none(model, "head_dim"))
        infer_arg(model, "head_dim", value_int(arena, (int64_t)(width / heads), model->span));
    return prepare_fresh(experiment, model, &t5_family,
                         json_pack("{sI sI ss sb}", "num_decoder_layers",
                                   (json_int_t)arg_int(model, "num_decoder_layers"), "d_kv",
                                   (json_int_t)arg_int(model, "head_dim"), "feed_forward_proj",
                                   is_original ? "relu" : "gated-gelu", "tie_word_embeddings",
                                   is_original));
}

const struct configurable t5 = {
    .name = "T5",
    .type = TYPE_MODEL,
    .hooks = &(const struct model_hooks){prepare_t5},
    .doc = "T5's encoder and decoder, with fresh weights. The default sizes are T5-Base's.",
    .params =
        (const struct param[]){
            {"version", TYPE_STRING, "'1.1'", "1.0|1.1",
             .doc = "1.0 has ReLU, and its output layer shares the embedding. 1.1 has gated GELU, "
                    "and an output matrix of its own."},
            {"num_layers", TYPE_INT, "12", "[1, inf)",
             .doc = "Layers of the encoder, up to 4,096."},
            {"num_decoder_layers", TYPE_INT | TYPE_NONE, "None", "[1, 4096]",
             .doc = "None is `num_layers`."},
            {"hidden_size", TYPE_INT, "768", "[1, 1e6]",
             .doc = "The width of each token's vector."},
            {"num_heads", TYPE_INT, "12", "[1, 1e6]", .doc = "Attention heads."},
            {"head_dim", TYPE_INT | TYPE_NONE, "None", "[1, 65536]",
             .doc = "The size of each. None is `hidden_size / num_heads`."},
            {"intermediate_size", TYPE_INT | TYPE_NONE, "None", "[1, 4e6]",
             .doc = "The feed-forward width. None is 4 times `hidden_size`; Google's 1.1 Base has "
                    "2,048."},
            VOCAB_SIZE_PARAM,
            {"dropout", TYPE_FLOAT, "0.1", "[0, 0.999]",
             .doc = "The share that training drops, of attention weights too."},
            {0},
        },
};
