/* The layers that work on each row alone. */
#include "library/layers.h"

#define ACTIVATIONS "gelu|gelu_tanh|relu|silu|sigmoid|tanh"

static struct node *activate(struct site site, struct node *x) {
    static const struct {
        const char *name;
        activation_function *function;
    } known[] = {{"gelu", gelu}, {"gelu_tanh", gelu_tanh}, {"relu", relu},
                 {"silu", silu}, {"sigmoid", sigmoid},     {"tanh", hyperbolic_tangent}};
    const char *name = arg_string(site.layer, "activation");
    for (size_t i = 0; name && i < COUNT_OF(known); i++)
        if (equal(name, known[i].name))
            return known[i].function(site.g, x);
    return x;
}

const struct configurable activation_layer = {
    .name = "Activation",
    .type = TYPE_LAYER,
    .hooks = &(const struct layer_hooks){.build = activate},
    .doc = "A function of each element.",
    .params =
        (const struct param[]){
            {"activation", TYPE_STRING, "'gelu'", ACTIVATIONS,
             .doc = "`gelu_tanh` is GPT-2's approximation."},
            {0},
        },
};

static struct node *project(struct site site, const char *path, size_t width, struct node *x) {
    return dense(site.g, &site.experiment->model, x,
                 (struct dense){path, width, .has_no_bias = !arg_int(site.layer, "use_bias")});
}

static struct node *build_dense(struct site site, struct node *x) {
    size_t units = arg_is_none(site.layer, "units") ? site.experiment->model.width
                                                    : arg_size(site.layer, "units");
    return activate(site, project(site, site.path, units, x));
}

const struct configurable dense_layer = {
    .name = "Dense",
    .type = TYPE_LAYER,
    .hooks = &(const struct layer_hooks){.build = build_dense},
    .doc = "A matrix, a bias, and perhaps an activation.",
    .params =
        (const struct param[]){
            {"units", TYPE_INT | TYPE_NONE, "None", "[1, 4e6]",
             .doc = "The new width. None is the embedding's."},
            {"activation", TYPE_STRING | TYPE_NONE, "None", ACTIVATIONS, .doc = "Applied last."},
            {"use_bias", TYPE_BOOL, "True", .doc = "Whether there is a bias."},
            {0},
        },
};

static struct node *widen(struct site site, const char *name, struct node *x) {
    size_t width = arg_is_none(site.layer, "intermediate_size")
                       ? 4 * x->shape.cols
                       : arg_size(site.layer, "intermediate_size");
    return named(site.g, name, project(site, module_in(site, name), width, x));
}

static struct node *build_feed_forward(struct site site, struct node *x) {
    return project(site, module_in(site, "down"), x->shape.cols,
                   activate(site, widen(site, "up", x)));
}

static struct node *build_gated_feed_forward(struct site site, struct node *x) {
    struct node *gate = activate(site, widen(site, "gate", x));
    return project(site, module_in(site, "down"), x->shape.cols,
                   multiply(site.g, gate, widen(site, "up", x)));
}

// clang-format off
#define FEED_FORWARD_PARAMS(activation)                                                            \
    {"intermediate_size", TYPE_INT | TYPE_NONE, "None", "[1, 4e6]",                                \
     .doc = "The inner width. None is 4 times the outer."},                                        \
    {"activation", TYPE_STRING, activation, ACTIVATIONS, .doc = "The function inside."},           \
    {"use_bias", TYPE_BOOL, "True", .doc = "In each dense layer."}
// clang-format on

const struct configurable feed_forward = {
    .name = "FeedForward",
    .type = TYPE_LAYER,
    .hooks = &(const struct layer_hooks){.build = build_feed_forward},
    .doc = "`down(activation(up(x)))`, which keeps the width.",
    .params = (const struct param[]){FEED_FORWARD_PARAMS("'gelu'"), {0}},
};

const struct configurable gated_feed_forward = {
    .name = "GatedFeedForward",
    .type = TYPE_LAYER,
    .hooks = &(const struct layer_hooks){.build = build_gated_feed_forward},
    .doc = "`down(activation(gate(x)) * up(x))`: SwiGLU, or with `gelu` GEGLU.",
    .params = (const struct param[]){FEED_FORWARD_PARAMS("'silu'"), {0}},
};

static struct node *build_layer_norm(struct site site, struct node *x) {
    return normalize(site.g, site.path, arg_real(site.layer, "epsilon"), x);
}

const struct configurable layer_norm_layer = {
    .name = "LayerNorm",
    .type = TYPE_LAYER,
    .hooks = &(const struct layer_hooks){.build = build_layer_norm},
    .doc = "Gives each row a mean of 0 and a variance of 1, then a learned scale and bias.",
    .params =
        (const struct param[]){
            {"epsilon", TYPE_FLOAT, "1e-5", "[1e-30, 1]", .doc = "Added to the variance."}, {0}},
};

static struct node *build_rms_norm(struct site site, struct node *x) {
    return rms_norm(site.g, x, gain_weight(site.g, site.path, x->shape.cols),
                    arg_real(site.layer, "epsilon"));
}

const struct configurable rms_norm_layer = {
    .name = "RMSNorm",
    .type = TYPE_LAYER,
    .hooks = &(const struct layer_hooks){.build = build_rms_norm},
    .doc = "Gives each row a mean square of 1, then a learned scale.",
    .params =
        (const struct param[]){
            {"epsilon", TYPE_FLOAT, "1e-6", "[1e-30, 1]", .doc = "Added to that square."}, {0}},
};

static struct node *build_dropout(struct site site, struct node *x) {
    return dropout(site.g, x, arg_real(site.layer, "rate"));
}

const struct configurable dropout_layer = {
    .name = "Dropout",
    .type = TYPE_LAYER,
    .hooks = &(const struct layer_hooks){.build = build_dropout},
    .doc = "In training, zeroes elements at random and scales up the rest.",
    .params =
        (const struct param[]){
            {"rate", TYPE_FLOAT, "0.1", "[0, 0.999]", .doc = "The share to zero."}, {0}},
};
