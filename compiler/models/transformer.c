/* The encoder of every architecture, and the heads that differ between them. */
#include "models/layers.h"
#include "ops/ops.h"
#include "support/text.h"

#include <math.h>

static const char *encoder_path(struct graph *g, const struct transformer *model,
                                const char *name) {
    return arena_printf(g->arena, "%s%s", model->architecture->prefix, name);
}

static struct node *table(struct graph *g, const struct transformer *model, const char *name,
                          size_t rows) {
    return matrix_weight(g, model, encoder_path(g, model, name), rows, model->width);
}

static struct node *embed(struct graph *g, const struct transformer *model) {
    const struct module_names *names = &model->architecture->names;
    g->scope = "embeddings";
    g->span = model->width_span;
    struct node *words = table(g, model, names->words, model->vocabulary);
    struct node *x = named(g, "words", gather(g, words, input(g, GINC_TOKEN_IDS)));
    if (mixes_padding(model->mixer.kind)) { /* as in transformers, no lookup trains its row */
        struct node *held = stop_gradient(g, x), *mask = input(g, GINC_TOKEN_MASK);
        x = where_less(g, constant(g, 0), mask, x, held);
    }
    if (model->token_types) {
        struct node *types = table(g, model, names->types, model->token_types);
        /* With one type, a tokenizer's second must not reach past the table. */
        x = add(g, x,
                model->token_types == 1
                    ? types
                    : named(g, "types", gather(g, types, input(g, GINC_TOKEN_TYPES))));
    }
    struct node *positions = table(g, model, names->positions, model->positions);
    positions = gather_from(g, positions, input(g, GINC_TOKEN_POSITIONS), model->first_position);
    x = named(g, "sum", add(g, x, named(g, "positions", positions)));
    if (names->embedding_norm)
        x = normalize(g, encoder_path(g, model, names->embedding_norm), model->epsilon, x);
    if (names->projection)
        x = dense(g, model, x,
                  (struct dense){encoder_path(g, model, names->projection), model->width});
    return dropout(g, x, model->embedding_dropout);
}

struct layer {
    const struct transformer *model;
    const char *path;
    bool is_decoder;
};

static struct dense in_layer(struct graph *g, struct layer layer, const char *name, size_t width) {
    return (struct dense){arena_printf(g->arena, "%s.%s", layer.path, name), width,
                          .is_input_major = layer.is_decoder};
}

static struct node *norm_in_layer(struct graph *g, struct layer layer, const char *name,
                                  struct node *x) {
    return normalize(g, arena_printf(g->arena, "%s.%s", layer.path, name), layer.model->epsilon, x);
}

/* Projects `y` back to the width of `x`, and adds it to `x`. */
static struct node *add_residual(struct graph *g, struct layer layer, const char *name, double rate,
                                 struct node *x, struct node *y) {
    const struct transformer *model = layer.model;
    struct dense projection = in_layer(g, layer, name, model->width);
    if (layer.is_decoder) /* GPT-2 starts these smaller, since they all add up */
        projection.init_stddev = model->init_stddev / sqrt(2 * (double)model->layers);
    y = named(g, "dense", dense(g, model, y, projection));
    return named(g, "sum", add(g, dropout(g, y, rate), x));
}

static struct node *attention_block(struct graph *g, struct layer layer, struct node *x) {
    static const char *const roles[] = {"query", "key", "value"};
    const struct transformer *model = layer.model;
    const struct module_names *names = &model->architecture->names;
    struct node *source = layer.is_decoder ? norm_in_layer(g, layer, names->attention_norm, x) : x;
    struct node *qkv[3];
    for (uint32_t i = 0; i < 3; i++) {
        struct dense projection = in_layer(g, layer, names->qkv[i], model->width);
        projection.parts = equal(names->qkv[0], names->qkv[1]) ? 3 : 0;
        projection.part = projection.parts ? i : 0;
        qkv[i] = named(g, roles[i], dense(g, model, source, projection));
    }
    struct node *context =
        named(g, "context",
              self_attention(g, qkv, model->heads, model->is_causal, model->attention_dropout));
    double rate = model->architecture->skips_attention_output_dropout ? 0 : model->dropout;
    x = add_residual(g, layer, names->attention_out, rate, x, context);
    return layer.is_decoder ? x : norm_in_layer(g, layer, names->attention_norm, x);
}

static struct node *mixing_block(struct graph *g, struct layer layer, struct node *x) {
    const struct transformer *model = layer.model;
    const struct module_names *names = &model->architecture->names;
    struct node *mixed =
        mix_tokens(g, model->mixer, arena_printf(g->arena, "%s.%s", layer.path, names->mixer),
                   encoder_path(g, model, "encoder"), x);
    return norm_in_layer(g, layer, names->attention_norm, named(g, "sum", add(g, mixed, x)));
}

static struct node *feed_forward_block(struct graph *g, struct layer layer, struct node *x) {
    const struct transformer *model = layer.model;
    const struct module_names *names = &model->architecture->names;
    struct node *source = layer.is_decoder ? norm_in_layer(g, layer, names->ffn_norm, x) : x;
    struct node *up =
        named(g, "up", dense(g, model, source, in_layer(g, layer, names->up, model->ffn_width)));
    x = add_residual(g, layer, names->down, model->dropout, x, model->activation(g, up));
    return layer.is_decoder ? x : norm_in_layer(g, layer, names->ffn_norm, x);
}

struct node *encode_tokens(struct graph *g, const struct transformer *model) {
    const struct architecture *architecture = model->architecture;
    g->role = ROLE_ENCODER;
    struct node *x = embed(g, model);
    for (size_t i = 0; i < model->layers; i++) {
        struct layer layer = {
            model,
            arena_printf(g->arena, "%s%s.%zu", architecture->prefix, architecture->names.layer, i),
            architecture->is_decoder};
        bool attends = !model->attends || model->attends[i];
        set_scope(g, "layer_%zu.%s", i, attends ? "attention" : "mixing");
        g->span = model->heads_span;
        x = (attends ? attention_block : mixing_block)(g, layer, x);
        set_scope(g, "layer_%zu.ffn", i);
        g->span = model->ffn_span;
        x = feed_forward_block(g, layer, x);
    }
    g->scope = "final";
    if (architecture->names.final_norm)
        x = normalize(g, encoder_path(g, model, architecture->names.final_norm), model->epsilon, x);
    g->role = ROLE_HEAD;
    return x;
}

struct node *pool(struct graph *g, const struct transformer *model, struct node *encoded) {
    g->scope = "pooler";
    if (model->pools)
        return encoded;
    struct node *first =
        gather(g, encoded, input(g, model->is_causal ? GINC_LAST_TOKENS : GINC_FIRST_TOKENS));
    if (!model->architecture->pooler)
        return first;
    g->role = ROLE_POOLER;
    struct node *x =
        dense(g, model, first,
              (struct dense){encoder_path(g, model, model->architecture->pooler), model->width});
    g->role = ROLE_HEAD;
    return hyperbolic_tangent(g, x);
}

struct node *classify_examples(struct graph *g, const struct transformer *model,
                               struct node *encoded, size_t count) {
    const struct architecture *architecture = model->architecture;
    struct node *x;
    if (!architecture->class_dense) {
        x = dropout(g, pool(g, model, encoded), architecture->pooler ? model->head_dropout : 0);
    } else {
        g->scope = "first_token";
        x = gather(g, encoded, input(g, GINC_FIRST_TOKENS));
        x = dropout(g, x, architecture->drops_before_class_dense ? model->head_dropout : 0);
        g->scope = "pre_classifier";
        x = architecture->class_activation(
            g, dense(g, model, x, (struct dense){architecture->class_dense, model->width}));
        x = dropout(g, x, model->head_dropout);
    }
    g->scope = "classifier";
    return dense(
        g, model, x,
        (struct dense){architecture->class_out, count, .has_no_bias = architecture->is_decoder});
}

struct output_layer predict_tokens(struct graph *g, const struct transformer *model,
                                   struct node *rows) {
    const struct architecture *architecture = model->architecture;
    struct output_layer layer = {rows};
    g->scope = "lm_head";
    if (architecture->lm_dense) {
        struct node *x =
            dense(g, model, rows, (struct dense){architecture->lm_dense, model->width});
        /* RoBERTa's head uses GELU whatever its config says. */
        x = architecture->positions_follow_padding ? gelu(g, x) : model->activation(g, x);
        layer.x = normalize(g, architecture->lm_norm, model->epsilon, x);
    }
    size_t width = layer.x->shape.cols;
    if (model->ties_embeddings && width != model->width)
        diag_error_hint(
            g->diag, model->width_span,
            "end the model with a Dense layer of that width, or set Embedding.tie_output = False",
            "the output layer shares this embedding of width %zu, but the model ends with a width "
            "of %zu",
            model->width, width);
    layer.matrix = !model->ties_embeddings
                       ? matrix_weight(g, model, architecture->lm_matrix, model->vocabulary, width)
                   : model->composition
                       ? matrix_weight(g, model, model->words, model->vocabulary, model->width)
                       : table(g, model, architecture->names.words, model->vocabulary);
    layer.bias =
        architecture->lm_bias ? bias_weight(g, architecture->lm_bias, model->vocabulary) : NULL;
    return layer;
}
