/* passes.h: from a model's forward graph to the graph of its gradients. */
#pragma once

#include "graph/graph.h"
#include "support/text.h"

/* Returns a graph that computes only the rows that its outputs read. Wherever some rows are picked
 * from the tokens, that choice moves up through row-wise ops for as long as nothing needs the rest.
 * Such indexes must rise. */
struct graph *prune_rows(const struct graph *g);

struct seed {
    struct node *y, *dy; /* a result, and its gradient */
};

/* Appends the backward pass. Returns the gradients, by id, of the nodes made so far; null for those
 * that do not lie between a weight that is not frozen and a result. */
struct node **differentiate(struct graph *g, const struct seed *seeds, size_t seed_count);

/* Stores each weight's gradient. With `allows_row_lists`, a table that is only looked up by token
 * id keeps just the rows of the batch's tokens. */
void store_gradients(struct graph *g, struct node *const *gradients, bool allows_row_lists);

/* Returns a graph with the same results, whose backward pass works most of the forward pass out
 * again, a layer at a time. The first `forward_count` nodes of `g` are that forward pass. */
struct graph *recompute_layers(const struct graph *g, size_t forward_count);

struct precision {
    enum ginc_dtype dtype;
    bool is_stored; /* otherwise rounded values are kept as floats */
};

/* These two come after all differentiation, in this order. */
void fit_to_gpu(struct graph *g, const size_t *max_counts);
struct graph *mix_precision(const struct graph *g, struct precision precision);

void print_graph(struct text *out, const char *title, const struct graph *g);
void print_graph_dot(struct text *out, const struct graph *g);
/* Of matrix products, for a batch with these counts. */
double count_flops(const struct graph *g, const double *counts);
