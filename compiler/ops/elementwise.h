/* elementwise.h: for the files of ops that work element by element. Each op has its arithmetic, its
 * gradient, its descriptor and the function that adds it, in that order. */
#pragma once

#include "ops/ops.h"

#define EXPRESS(name)                                                                              \
    static struct scalar *name(struct body *b, __attribute__((unused)) const struct node *y,       \
                               struct scalar *const *x)
#define GRADIENT(name)                                                                             \
    static void name(__attribute__((unused)) struct graph *g,                                      \
                     __attribute__((unused)) struct node *y, struct node *dy, struct node **dx)

static inline struct node *apply(struct graph *g, const struct op *op, struct node *a,
                                 struct node *b) {
    return graph_add(g, (struct node){.op = op, .in = {a, b}});
}
