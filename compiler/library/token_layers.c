/* The layers that know of tokens: what each is, where it stands, and which share an example. */
#include "library/layers.h"

enum { USUAL_HEAD_SIZE = 64 };

static struct node *build_embedding(struct site site, struct node *x) {
    struct graph *g = site.g;
    const struct transformer *model = &site.experiment->model;
    struct node *words = matrix_weight(g, model, site.path, model->vocabulary, model->width);
    x = named(g, "words", gather(g, words, input(g, GINC_TOKEN_IDS)));
    x = scale(g, x, arg_real(site.layer, "scale"));
    if (!model->token_types)
        return x;
    struct node *types =
        matrix_weight(g, model, module_in(site, "types"), model->token_types, model->width);
    return add(g, x, named(g, "types", gather(g, types, input(g, GINC_TOKEN_TYPES))));
}

const struct configurable embedding = {
    .name = "Embedding",
    .type = TYPE_LAYER,
    .hooks = &(const struct layer_hooks){.build = build_embedding},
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

static struct node *add_positions(struct graph *g, struct node *x, struct node *table) {
    return add(g, x, named(g, "positions", gather(g, table, input(g, GINC_TOKEN_POSITIONS))));
}

static struct node *build_learned_positions(struct site site, struct node *x) {
    size_t rows = arg_size(site.layer, "max_positions"),
           length = site.experiment->settings.max_length;
    if (length > rows)
        diag_error_hint(site.g->diag, arg_span(site.layer, "max_positions"),
                        "lower train.max_length, or raise max_positions",
                        "train.max_length, %zu, is past this table of %zu positions", length, rows);
    return add_positions(
        site.g, x, matrix_weight(site.g, &site.experiment->model, site.path, rows, x->shape.cols));
}

const struct configurable learned_positions = {
    .name = "LearnedPositions",
    .type = TYPE_LAYER,
    .hooks = &(const struct layer_hooks){.build = build_learned_positions, .needs_tokens = true},
    .doc = "Adds a learned vector for each position.",
    .params =
        (const struct param[]){
            {"max_positions", TYPE_INT, "512", "[1, 1e6]", .doc = "Rows in the table."}, {0}},
};

static struct node *build_sinusoidal_positions(struct site site, struct node *x) {
    return add_positions(site.g, x,
                         sinusoids(site.g, site.experiment->settings.max_length, x->shape.cols,
                                   arg_real(site.layer, "base")));
}

static const struct param base_params[] = {
    {"base", TYPE_FLOAT, "10000.0", "[1, 1e12]",
     .doc = "The slowest wave takes about this many positions for a radian."},
    {0},
};

const struct configurable sinusoidal_positions = {
    .name = "SinusoidalPositions",
    .type = TYPE_LAYER,
    .hooks = &(const struct layer_hooks){.build = build_sinusoidal_positions, .needs_tokens = true},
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
        return diag_error(site.g->diag, arg_span(layer, "num_heads"),
                          "Attention.num_heads, %zu, does not divide the width, %zu", heads, width);
    if (!arg_is_none(layer, "positions") && width / heads % 2)
        return diag_error(site.g->diag, arg_span(layer, "positions"),
                          "rotary positions need heads of an even size, not %zu", width / heads);
    return heads;
}

static struct node *build_attention(struct site site, struct node *x) {
    static const char *const roles[] = {"query", "key", "value"};
    struct graph *g = site.g;
    const struct transformer *model = &site.experiment->model;
    const struct object *layer = site.layer, *rotation = arg_object(layer, "positions");
    size_t width = x->shape.cols, heads = count_heads(site, width);
    if (!heads)
        return x;
    struct dense projection = {.width = width, .has_no_bias = !arg_int(layer, "use_bias")};
    struct node *qkv[3];
    for (size_t i = 0; i < 3; i++) {
        projection.path = module_in(site, roles[i]);
        qkv[i] = named(g, roles[i], dense(g, model, x, projection));
        if (rotation && i < 2)
            qkv[i] = rotate(g, qkv[i],
                            rotary_angles(g, site.experiment->settings.max_length, width / heads,
                                          arg_real(rotation, "base")));
    }
    x = self_attention(g, qkv, heads, arg_int(layer, "causal"), arg_real(layer, "dropout"));
    projection.path = module_in(site, "output");
    return named(g, "output", dense(g, model, named(g, "context", x), projection));
}

const struct configurable attention_layer = {
    .name = "Attention",
    .type = TYPE_LAYER | TYPE_MIXER,
    .hooks = &(const struct layer_hooks){.build = build_attention,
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

static struct node *sum_by_example(struct graph *g, struct node *x) {
    return scatter(g, x, input(g, GINC_TOKEN_EXAMPLES),
                   (struct shape){GINC_EXAMPLES, .cols = x->shape.cols});
}

static struct node *build_pooling(struct site site, struct node *x) {
    struct graph *g = site.g;
    const char *kind = arg_string(site.layer, "kind");
    if (!equal(kind, "mean"))
        return gather(g, x, input(g, equal(kind, "first") ? GINC_FIRST_TOKENS : GINC_LAST_TOKENS));
    struct node *mask = input(g, GINC_TOKEN_MASK), *counts = sum_by_example(g, mask);
    x = sum_by_example(g, site.experiment->settings.pads_rows ? multiply(g, x, mask) : x);
    return divide(g, x, counts);
}

const struct configurable pooling = {
    .name = "Pooling",
    .type = TYPE_LAYER,
    .hooks = &(const struct layer_hooks){.build = build_pooling, .needs_tokens = true},
    .doc = "One row for each example. Without it, classification and regression read the first "
           "token, or the last if no token sees ahead.",
    .params =
        (const struct param[]){
            {"kind", TYPE_STRING, "'first'", "first|last|mean",
             .doc = "Of its tokens. Padding never counts."},
            {0},
        },
};
