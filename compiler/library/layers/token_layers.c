/* The layers that know of tokens: what each is, where it stands, and which share an example. */
#include "library/layers/layers.h"

enum { USUAL_HEAD_SIZE = 64 };

static bool lower_embedding(struct site site, struct layer *layer) {
    const struct model *model = &site.experiment->model;
    struct embedding_spec spec = {.width = model->width,
                                  .scale = arg_real(site.layer, "scale"),
                                  .types = "types",
                                  .type_count = model->token_types};
    *layer = (struct layer){build_embedding, .embedding = spec};
    site.shape->cols = model->width;
    return true;
}

const struct configurable embedding = {
    .name = "Embedding",
    .type = TYPE_LAYER,
    .hooks = &(const struct layer_hooks){.lower = lower_embedding},
    .doc = "A learned vector for each token. It is a model's first layer.",
    .params =
        (const struct param[]){
            {"hidden_size", TYPE_INT, NULL, "[1, 1e6]", .doc = "The vectors' width."},
            VOCAB_SIZE_PARAM,
            {"num_token_types", TYPE_INT | TYPE_NONE, "None", "[2, 1e6]",
             .doc = "Rows in a second table, which tells the two texts of a pair apart."},
            {"scale", TYPE_FLOAT, "1.0", "(0, 1e6]",
             .doc = "Multiplies the tokens' vectors. Beside sinusoids it is usually the root of "
                    "the width."},
            {"tie_output", TYPE_BOOL, "True",
             .doc = "A language model's output layer uses this table too."},
            {0},
        },
};

static bool lower_learned_positions(struct site site, struct layer *layer) {
    size_t rows = arg_size(site.layer, "max_positions"),
           length = site.experiment->settings.max_length;
    *layer = (struct layer){build_learned_positions, .positions = {rows}};
    return length <= rows ||
           diag_error_hint(site.experiment->diag, arg_span(site.layer, "max_positions"),
                           "lower train.max_length, or raise max_positions",
                           "train.max_length, %zu, is past this table of %zu positions", length,
                           rows);
}

const struct configurable learned_positions = {
    .name = "LearnedPositions",
    .type = TYPE_LAYER,
    .hooks = &(const struct layer_hooks){.lower = lower_learned_positions, .needs_tokens = true},
    .doc = "Adds a learned vector for each position.",
    .params =
        (const struct param[]){
            {"max_positions", TYPE_INT, "512", "[1, 1e6]", .doc = "Rows in the table."}, {0}},
};

static bool lower_sinusoidal_positions(struct site site, struct layer *layer) {
    *layer = (struct layer){build_sinusoids, .positions.base = arg_real(site.layer, "base")};
    return true;
}

static const struct param base_params[] = {
    {"base", TYPE_FLOAT, "10000.0", "[1, 1e12]",
     .doc = "The slowest wave takes about this many positions for a radian."},
    {0},
};

const struct configurable sinusoidal_positions = {
    .name = "SinusoidalPositions",
    .type = TYPE_LAYER,
    .hooks = &(const struct layer_hooks){.lower = lower_sinusoidal_positions, .needs_tokens = true},
    .doc =
        "Adds the first Transformer's waves, with sines in even columns and cosines in odd ones.",
    .params = base_params,
};

const struct configurable rotary_positions = {
    .name = "RotaryPositions",
    .type = TYPE_ROTATION,
    .doc = "For `Attention.positions`: turns queries and keys by their positions. As in Llama, the "
           "two halves of a head pair up.",
    .params = base_params,
};

/* 0 after an error. */
static size_t count_heads(struct site site, size_t width) {
    const struct object *layer = site.layer;
    size_t heads = !arg_is_none(layer, "num_heads") ? arg_size(layer, "num_heads")
                   : width % USUAL_HEAD_SIZE        ? 1
                                                    : width / USUAL_HEAD_SIZE;
    if (width % heads)
        return diag_error(site.experiment->diag, arg_span(layer, "num_heads"),
                          "Attention.num_heads, %zu, does not divide the width, %zu", heads, width);
    if (!arg_is_none(layer, "positions") && width / heads % 2)
        return diag_error(site.experiment->diag, arg_span(layer, "positions"),
                          "rotary positions need heads of an even size, not %zu", width / heads);
    return heads;
}

static bool lower_attention(struct site site, struct layer *layer) {
    const struct object *rotation = arg_object(site.layer, "positions");
    struct attention_spec spec = {
        .heads = count_heads(site, site.shape->cols),
        .is_causal = arg_int(site.layer, "causal"),
        .dropout = arg_real(site.layer, "dropout"),
        .rotary_base = rotation ? arg_real(rotation, "base") : 0,
        .query = "query",
        .key = "key",
        .value = "value",
        .output = "output",
        .style.has_no_bias = !arg_int(site.layer, "use_bias"),
    };
    *layer = (struct layer){build_attention, .attention = spec};
    return spec.heads;
}

const struct configurable attention_layer = {
    .name = "Attention",
    .type = TYPE_LAYER | TYPE_MIXER,
    .hooks = &(const struct layer_hooks){.lower = lower_attention,
                                         .needs_tokens = true,
                                         .mixer = MIX_ATTENTION},
    .doc = "Multi-head self-attention, with its four projections. As `FNet.mixing` it takes that "
           "model's settings, and none of these.",
    .params =
        (const struct param[]){
            {"num_heads", TYPE_INT | TYPE_NONE, "None", "[1, 1e6]",
             .doc = "It must divide the width. None is heads of 64 if they fit, or else one."},
            {"causal", TYPE_BOOL, "False", .doc = "No token sees those that follow it."},
            {"positions", TYPE_ROTATION | TYPE_NONE, "None", .doc = "`@RotaryPositions()`."},
            {"dropout", TYPE_FLOAT, "0.0", "[0, 0.999]", .doc = "On the attention weights."},
            {"use_bias", TYPE_BOOL, "True", .doc = "In the projections."},
            {0},
        },
};

static bool lower_pooling(struct site site, struct layer *layer) {
    const char *kind = arg_string(site.layer, "kind");
    *layer = (struct layer){build_pooling, .pooling = equal(kind, "first")  ? POOL_FIRST
                                                      : equal(kind, "last") ? POOL_LAST
                                                                            : POOL_MEAN};
    site.shape->dim = &per_example;
    return true;
}

const struct configurable pooling = {
    .name = "Pooling",
    .type = TYPE_LAYER,
    .hooks = &(const struct layer_hooks){.lower = lower_pooling, .needs_tokens = true},
    .doc = "One row for each example. Without it, classification and regression read the first "
           "token, or the last if no token sees ahead.",
    .params =
        (const struct param[]){
            {"kind", TYPE_STRING, "'first'", "first|last|mean",
             .doc = "Of its tokens. Padding never counts."},
            {0},
        },
};
