/* What a GPU wants done otherwise. cuBLASLt runs no generated epilogue, but it can add a bias or a
 * whole matrix as it writes. */
#include "devices/cuda/grid.h"
#include "ops/ops.h"
#include "passes/rewrite.h"
#include "targets/cuda/cuda.h"

struct fitter {
    struct rewriter base;
    const size_t *uses; /* by old id */
    const struct batch_size *largest;
    const struct op *matmul_bias, *matmul_add;
};

/* The product, with a third input that it adds. */
static struct op *product_that_adds(struct arena *arena, const char *name) {
    struct op *op = arena_copy(arena, &op_matmul, sizeof op_matmul);
    op->name = name;
    op->operands = "y a b addend";
    op->gradient = NULL;
    op->gives_narrow = false;
    return op;
}

static bool take_product(const struct fitter *fitter, const struct node *old, size_t side,
                         struct node *sum) {
    struct node *product = sum->in[side], *term = sum->in[!side];
    /* cuBLASLt may have no epilogue for rows that are not a multiple of 16 bytes. */
    bool is_bias =
        has_one_row(term->shape) && term->shape.cols == sum->shape.cols && sum->shape.cols % 8 == 0;
    if (product->op != &op_matmul || fitter->uses[old->in[side]->id] > 1 || is_stored(product) ||
        term->op->kind == OP_CONSTANT || !same_shape(product->shape, sum->shape) ||
        !(is_bias || same_shape(term->shape, sum->shape)))
        return false;
    sum->op = is_bias ? fitter->matmul_bias : fitter->matmul_add;
    sum->options = product->options;
    sum->in[0] = product->in[0];
    sum->in[1] = product->in[1];
    sum->in[2] = term;
    return true;
}

/* Tensor cores want rows that start on whole lines, and many rows at a time. */
static void widen_workspace(struct shape *shape, size_t most_rows) {
    enum { ROW_UNIT = 256, AMPLE_ELEMENTS = 1 << 27 };
    shape->cols = (shape->cols + WORD_UNIT - 1) / WORD_UNIT * WORD_UNIT;
    size_t ample = AMPLE_ELEMENTS / shape->cols / ROW_UNIT * ROW_UNIT;
    shape->rows = ample > shape->rows ? ample : shape->rows;
    shape->rows = most_rows < shape->rows ? most_rows : shape->rows;
}

static struct node *fit_node(struct rewriter *rewriter, const struct node *old) {
    const struct fitter *fitter = (struct fitter *)rewriter;
    struct node node = with_new_inputs(rewriter, old);
    if (old->op == &op_add && !take_product(fitter, old, 1, &node))
        take_product(fitter, old, 0, &node);
    struct node *copy = append_copy(rewriter, node);
    if (workspace_of(copy) && !copy->op->calls_matmul) /* attention has the queue's */
        workspace_of(copy)->shape = fixed_shape(1, 0);
    else if (workspace_of(copy))
        widen_workspace(&workspace_of(copy)->shape,
                        (size_t)row_count(copy->shape, fitter->largest));
    return copy;
}

struct graph *fit_to_gpu(const struct graph *g, const struct batch_size *largest) {
    struct op *matmul_bias = product_that_adds(g->arena, "matmul_bias");
    matmul_bias->gives_narrow = true;
    matmul_bias->inputs_like_result = 1 << 2;
    struct fitter fitter = {.uses = graph_count_uses(g),
                            .largest = largest,
                            .matmul_bias = matmul_bias,
                            .matmul_add = product_that_adds(g->arena, "matmul_add")};
    return rewrite(&fitter.base, g, fit_node);
}
