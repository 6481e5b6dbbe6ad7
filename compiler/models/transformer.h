/* transformer.h: the models that ginc knows. An architecture is a table of transformers' names for
 * config fields and tensors, and one builder makes the graph of them all. */
#pragma once

#include "models/mixers.h"

#include <jansson.h>

struct adapter {
    size_t rank; /* 0 for none */
    double scale, dropout;
    LIST(struct adapter_target {
        const char *name;
        struct span span;
        bool is_matched;
    })
    targets;
};

typedef struct node *activation_function(struct graph *g, struct node *x);

struct transformer {
    const struct architecture *architecture;
    size_t layers, width, heads, ffn_width, positions, vocabulary, token_types, first_position;
    double epsilon, init_stddev;
    double dropout, attention_dropout, embedding_dropout, head_dropout, token_head_dropout,
        span_head_dropout;
    activation_function *activation;
    bool ties_embeddings;
    bool is_causal; /* no token sees those that follow it */
    struct span sees_ahead;

    /* FNet's. */
    struct mixer mixer;
    const bool *attends; /* by layer */
    size_t padding_id;

    /* Of a model composed in gin, whose architecture only names the heads. */
    const struct object *composition;
    const char *words;   /* its embedding's module */
    struct span pooling; /* where it pools, if it does */
    bool pools;

    struct adapter *adapter;
    const char *config; /* config.json, less what the task adds */
    struct span width_span, heads_span, ffn_span;
};

struct config_keys {
    const char *layers, *width, *heads, *ffn_width, *positions, *epsilon, *activation;
    const char *dropout, *attention_dropout, *embedding_dropout, *head_dropout;
};

/* Modules' paths. Those of a layer follow its own. Null for what the architecture lacks. */
struct module_names {
    const char *words, *positions, *types, *embedding_norm, *final_norm, *layer;
    const char *qkv[3]; /* the same thrice, if one tensor joins them */
    const char *attention_out, *attention_norm, *up, *down, *ffn_norm;
    const char *projection, *mixer; /* FNet's */
};

struct architecture {
    const char *model_type, *class_prefix, *causal_lm_class;
    const char *prefix;   /* of the encoder's tensors, in a model with a head */
    const char *defaults; /* JSON, for what config.json leaves out */
    struct config_keys keys;
    struct module_names names;
    bool is_decoder; /* as GPT-2: causal, with norms first and matrices stored as [in, out] */
    bool skips_attention_output_dropout, positions_follow_padding;
    const char *default_adapter_targets[2];

    /* Heads. Their paths do not take the prefix, but for the pooler's. */
    const char *pooler;
    bool always_has_pooler;
    const char *class_dense, *class_out; /* the first is null if the pooler serves */
    activation_function *class_activation;
    bool drops_before_class_dense;
    const char *lm_dense, *lm_norm, *lm_bias, *lm_matrix, *sentence_head;
};

/* An FNet that transformers lacks has the type VARIED_FNET, so that nothing takes it for its own.
 */
#define VARIED_FNET "ginc-fnet"
extern const struct architecture composed_architecture;

/* Null if there is none. */
const struct architecture *find_architecture(const char *model_type);
const char *list_architectures(struct arena *arena);
/* Takes over `config`. `origin` names it in errors. */
bool read_transformer(struct diag *diag, json_t *config, const char *origin, struct span span,
                      struct transformer *model);
void set_config_dropout(json_t *config, const struct architecture *architecture, double rate);

/* One row for each token. Not for a composed model. */
struct node *encode_tokens(struct graph *g, const struct transformer *model);
/* One row for each example: the pooler's, or else the one token that has seen all the others. */
struct node *pool(struct graph *g, const struct transformer *model, struct node *encoded);
/* One row of logits for each example. */
struct node *classify_examples(struct graph *g, const struct transformer *model,
                               struct node *encoded, size_t count);

/* The logits over the vocabulary are x matrix^T + bias, and the bias may be null. */
struct output_layer {
    struct node *x, *matrix, *bias;
};

struct output_layer predict_tokens(struct graph *g, const struct transformer *model,
                                   struct node *rows);
