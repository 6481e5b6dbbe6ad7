/* reference.h: every op written plainly, in float64 and with libm, as the oracle for gradients,
 * kernels and generated arithmetic. */
#pragma once

#include "graph/graph.h"

struct matrix {
    double *at; /* integers too */
    size_t rows, cols;
};

struct world {
    struct graph *graph;
    size_t examples, tokens;
    struct map leaves; /* a `struct matrix` for each leaf's name */
};

struct matrix new_matrix(const struct world *world, struct shape shape);
/* The value of each node, by id. Fails the test if an op has no reference. */
struct matrix *evaluate_reference(const struct world *world);
/* Single rows and columns stand for all. */
double broadcast_at(struct matrix m, size_t row, size_t col);
