/* The matrix product. */
#include "ops/ops.h"

/* A dimension, as the rows of a shape. */
static struct shape dimension(struct shape shape, bool is_columns) {
    return is_columns ? fixed_shape(shape.cols, 1) : shape;
}

static bool infer_matmul(struct graph *g, struct node *y) {
    struct shape a = y->in[0]->shape, b = y->in[1]->shape;
    bool flips_a = y->options.transpose_a, flips_b = y->options.transpose_b;
    struct shape across = dimension(b, !flips_b);
    if (!same_rows(dimension(a, !flips_a), dimension(b, flips_b)) || across.dim)
        return mismatch(g, y, 0, 1);
    y->shape = with_cols(dimension(a, flips_a), across.rows);
    return true;
}

static void matmul_gradient(struct graph *g, struct node *y, struct node *dy, struct node **dx) {
    struct node *a = y->in[0], *b = y->in[1];
    bool flips_a = y->options.transpose_a, flips_b = y->options.transpose_b;
    dx[0] = flips_a ? matmul(g, b, flips_b, dy, true) : matmul(g, dy, false, b, !flips_b);
    /* Nothing waits for a weight's gradient, so it comes second, and keeps early threads busy. */
    dx[1] = flips_b ? matmul(g, dy, true, a, flips_a) : matmul(g, a, !flips_a, dy, false);
}

static double matmul_flops(const struct node *y, const struct batch_size *batch) {
    struct shape a = y->in[0]->shape;
    return 2 * row_count(a, batch) * (double)a.cols * (double)y->shape.cols;
}

static const char *matmul_formula(struct arena *arena, const struct node *y) {
    return arena_printf(arena, "$0%s @ $1%s{ + $2}", y->options.transpose_a ? "^T" : "",
                        y->options.transpose_b ? "^T" : "");
}

const struct op op_matmul = {.name = "matmul",
                             .kind = OP_KERNEL,
                             .operands = "y a b",
                             .formula_of = matmul_formula,
                             .gradient = matmul_gradient,
                             .infer = infer_matmul,
                             .row_inputs = 1 << 0,
                             .takes_epilogue = true,
                             .splits_columns = true,
                             .flops = matmul_flops,
                             .narrow_inputs = 1 << 0 | 1 << 1,
                             .gives_narrow = true};

struct node *matmul(struct graph *g, struct node *a, bool transpose_a, struct node *b,
                    bool transpose_b) {
    struct ginc_options options = {.transpose_a = transpose_a, .transpose_b = transpose_b};
    return graph_add(g, (struct node){.op = &op_matmul, .in = {a, b}, .options = options});
}

struct node *sum_columns(struct graph *g, struct node *x) {
    return matmul(g, x, false, copy(g, constant(g, 1), fixed_shape(x->shape.cols, 1)), false);
}

const struct op *const matmul_ops[] = {&op_matmul, NULL};
