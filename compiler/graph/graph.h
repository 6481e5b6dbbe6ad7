/* graph.h: a flat graph of matrices. Nodes are listed in the order made, which is also an order in
 * which they can be computed. What outlives one run of a graph, such as a weight, is a `storage`.
 */
#pragma once

#include "ginc/program.h"
#include "scalar/scalar.h"
#include "support/diag.h"

struct shape {
    enum ginc_count count;
    size_t rows; /* if the count is GINC_FIXED */
    size_t cols;
};

struct storage {
    const char *name;
    enum ginc_place place;
    size_t offset; /* an input's or key's is known at once; the others are laid out when lowering */
    struct shape shape;
    enum ginc_dtype dtype;
    bool is_frozen;
    bool holds_distinct_rows; /* a gradient kept only for the rows of the batch's distinct tokens */
};

enum { MAX_INPUTS = 9, MAX_RESULTS = 4 };

struct node {
    const struct op *op;
    struct node *in[MAX_INPUTS]; /* null past the last */
    struct shape shape;
    enum ginc_dtype dtype;
    struct ginc_options options;
    double constant;
    struct node *results[MAX_RESULTS]; /* a kernel's further results */
    struct storage *home;              /* what a leaf reads, or where any other node is stored */
    struct node *twin;                 /* has the same value, as a by-product of the gradient */
    bool needs_gradient;
    bool is_repeat; /* of a forward node, to save keeping that until the backward pass */

    size_t id;
    const char *scope, *name; /* such as "layer_0.attention" and "layer_0.attention.query" */
    struct span span;
};

enum op_kind {
    OP_LEAF,
    OP_CONSTANT,
    OP_ELEMENTWISE, /* works element by element, and broadcasts single rows and columns */
    OP_KERNEL,      /* a call into the runtime */
    OP_RESULT,      /* a further result of the kernel that is its input */
};

struct graph;

struct op {
    const char *name;
    enum op_kind kind;
    /* Sets `dx[i]` for each input that has a gradient. Null if the op never lies on the way to a
     * loss. An elementwise op may leave undoing its broadcasts to the caller. */
    void (*gradient)(struct graph *g, struct node *y, struct node *dy, struct node **dx);
    bool stops_gradient;

    /* An elementwise op's arithmetic. */
    struct scalar *(*express)(struct body *b, const struct node *y, struct scalar *const *x);
    bool is_recomputed; /* cheaper to work out again than to store */

    /* A kernel's shape rule, which also adds its extras. False after an error. */
    bool (*infer)(struct graph *g, struct node *y);
    unsigned row_inputs; /* bit i: row r of the result needs only row r of input i */
    bool takes_epilogue, splits_columns, calls_matmul;
    bool takes_prologue;      /* it runs the loop that makes its first input, row by row */
    bool ends_with_workspace; /* its last extra is only room to work in */

    /* Under mixed precision. Inputs that none of these name are float32. */
    unsigned narrow_inputs, inputs_like_result; /* bit i: input i */
    bool gives_narrow;                          /* where its readers allow */
    bool takes_either;                          /* it reads a rounded copy, if there is one */
    /* The arithmetic of its matrix products, given the counts of a batch. May be null. */
    double (*flops)(const struct node *y, const double *counts);
};

typedef LIST(struct node *) node_list;

/* Which part of a model a weight belongs to. Only the encoder must be in a pretrained file. A table
 * follows from its size, so it is never taken from one. */
enum weight_role { ROLE_ENCODER, ROLE_POOLER, ROLE_HEAD, ROLE_ADAPTER, ROLE_TABLE };

struct graph {
    struct diag *diag;
    struct arena *arena;
    struct weights *weights;
    bool is_training;
    node_list nodes;
    struct node *outputs[GINC_OUTPUT_KINDS];
    struct map leaves; /* by name */
    struct map tables; /* by name: what the layers work out once and share */

    /* Given to each new node. */
    const char *scope;
    struct span span;
    enum weight_role role; /* and to each new weight */
    struct node *guard;    /* if set, a store happens only where this is finite */
};

extern const struct op op_leaf, op_constant, op_result;

struct graph *graph_create(struct diag *diag, struct weights *weights, bool is_training);
/* Appends a copy of `node`, with its shape worked out and its name and place filled in. */
struct node *graph_add(struct graph *g, struct node node);
/* For passes: appends a copy of `node` as it is. */
struct node *graph_append(struct graph *g, const struct node *node);
struct node *graph_add_result(struct graph *g, struct node *kernel, const char *name,
                              struct shape shape);
/* Makes `value` the new contents of `home`. Nodes made earlier still read the old contents. */
void graph_store(struct graph *g, struct storage *home, struct node *value);
/* Which nodes an output or a store needs, by id. */
bool *graph_live_nodes(const struct graph *g);

struct node *leaf(struct graph *g, struct storage *storage);
struct node *input(struct graph *g, enum ginc_input which);
/* A float input with several columns. */
struct node *wide_input(struct graph *g, enum ginc_input which, size_t cols);
struct node *constant(struct graph *g, double value);
/* A random key that depends on `name` and `seed` alone. */
struct node *key(struct graph *g, const char *name, uint64_t seed);

/* Names the node within its scope, and returns it. */
struct node *named(struct graph *g, const char *name, struct node *node);
void set_scope(struct graph *g, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Reports that two of the inputs of `y` do not fit together. Returns false. */
bool mismatch(struct graph *g, const struct node *y, size_t first, size_t second);
double row_count(struct shape shape, const double *counts);

bool is_stored(const struct node *node);
/* The extra that a kernel only works in, or null. */
struct node *workspace_of(const struct node *node);
bool same_rows(struct shape a, struct shape b);
bool same_shape(struct shape a, struct shape b);
bool has_one_row(struct shape shape);
/* Such as "[tokens, 128]". */
const char *shape_text(struct arena *arena, struct shape shape);
