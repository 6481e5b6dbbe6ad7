/* layers.h: the pieces that models are made of. Weights have the names and layouts of PyTorch's
 * modules: `path` is the module's, such as "bert.pooler.dense". */
#pragma once

#include "models/transformer.h"

struct dense {
    const char *path;
    size_t width;
    bool has_no_bias;
    bool is_input_major;  /* stored as [in, out] */
    uint32_t part, parts; /* if the module joins several side by side */
    double init_stddev;   /* 0 for the model's */
};

struct node *matrix_weight(struct graph *g, const struct transformer *model, const char *path,
                           size_t rows, size_t cols);
struct node *bias_weight(struct graph *g, const char *path, size_t cols);
struct node *gain_weight(struct graph *g, const char *path, size_t cols);
/* With the model's adapter beside it, if that targets the module. */
struct node *dense(struct graph *g, const struct transformer *model, struct node *x,
                   struct dense layer);
struct node *normalize(struct graph *g, const char *path, double epsilon, struct node *x);
/* Only in training. The mask depends on the graph's scope, so use one in each. */
struct node *dropout(struct graph *g, struct node *x, double rate);
struct node *self_attention(struct graph *g, struct node *const qkv[3], size_t heads,
                            bool is_causal, double dropout_rate);
