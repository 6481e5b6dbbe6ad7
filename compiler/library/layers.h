/* layers.h: the pieces that models are made of. Weights have the names and layouts of PyTorch's
 * modules: `path` is the module's, such as "bert.pooler.dense". */
#pragma once

#include "graph/graph.h"

struct node *embedding(struct graph *g, const char *path, struct node *indexes, size_t rows,
                       size_t width);
struct node *dense(struct graph *g, const char *path, struct node *x, size_t width);
struct node *normalize(struct graph *g, const char *path, struct node *x, double epsilon);
/* Only in training. The mask depends on the graph's scope, so use one in each. */
struct node *dropout(struct graph *g, struct node *x, double rate);
struct node *self_attention(struct graph *g, struct node *q, struct node *k, struct node *v,
                            size_t heads, double dropout_rate);

extern const double initial_deviation;
