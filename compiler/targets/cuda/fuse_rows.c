/* Turns norms and column sums into elementwise ops, so that they fuse with the loops around them. A
 * GPU's loop holds a whole row in its threads' registers, and so can add along it. */
#include "devices/cuda/grid.h"
#include "loops/formula.h"
#include "ops/elementwise.h"
#include "passes/rewrite.h"
#include "targets/cuda/cuda.h"

#include <float.h>
#include <math.h>

#define SHARED(b, primitive, ...) s_shared(b, S(b, primitive, __VA_ARGS__))

static struct scalar *row_mean(struct body *b, const struct node *y, struct scalar *x) {
    return SHARED(b, DIVIDE, SHARED(b, ROW_SUM, x), s_shared(b, s_real(b, (float)y->shape.cols)));
}

struct normalized {
    struct scalar *normal, *rstd;
};

/* The gradient works these out again, which costs less than to wait for them from memory. Rows that
 * fill up a bucket may be all zeros, so epsilon must not be. */
static struct normalized normalize(struct body *b, const struct node *y, struct scalar *x) {
    if (!y->options.skips_mean)
        x = s_named("centred", SHARED(b, SUBTRACT, x, s_named("mean", row_mean(b, y, x))));
    struct scalar *variance = s_named("variance", row_mean(b, y, SHARED(b, MULTIPLY, x, x)));
    struct scalar *epsilon = s_shared(b, s_real(b, fmaxf(y->options.epsilon, FLT_MIN)));
    struct scalar *root = SHARED(b, SQRT, SHARED(b, ADD, variance, epsilon));
    struct scalar *rstd = s_named("rstd", SHARED(b, DIVIDE, s_shared(b, s_real(b, 1)), root));
    return (struct normalized){s_named("normal", SHARED(b, MULTIPLY, x, rstd)), rstd};
}

/* Of x, the scale, and perhaps a shift. */
EXPRESS(express_norm) {
    struct scalar *normal = normalize(b, y, x[0]).normal;
    return x[2] ? S(b, FMA, normal, x[1], x[2]) : S(b, MULTIPLY, normal, x[1]);
}

/* Of dy, x and the scale. With g = dy scale: dx = (g - mean(g) - normal mean(g normal)) rstd */
EXPRESS(express_norm_grad) {
    struct normalized at = normalize(b, y, x[1]);
    struct scalar *g = s_named("g", S(b, MULTIPLY, x[0], x[2]));
    struct scalar *along = s_named("along", row_mean(b, y, S(b, MULTIPLY, g, at.normal)));
    if (!y->options.skips_mean)
        g = S(b, SUBTRACT, g, s_named("mean_g", row_mean(b, y, g)));
    return S(b, MULTIPLY, S(b, FMA, S(b, NEGATE, at.normal), along, g), at.rstd);
}

/* Of dy and x. */
EXPRESS(express_scale_terms) {
    return S(b, MULTIPLY, x[0], normalize(b, y, x[1]).normal);
}

EXPRESS(express_term) {
    (void)b;
    return x[0];
}

static const struct op op_norm = {.name = "norm",
                                  .kind = OP_ELEMENTWISE,
                                  .formula_of = layer_norm_formula,
                                  .express = express_norm};
static const struct op op_norm_grad = {.name = "norm_grad",
                                       .kind = OP_ELEMENTWISE,
                                       .formula = "norm_backward($0 * $2, at $1)",
                                       .express = express_norm_grad};
static const struct op op_scale_terms = {.name = "scale_terms",
                                         .kind = OP_ELEMENTWISE,
                                         .formula = "$0 * normalized($1)",
                                         .express = express_scale_terms};
static const struct op op_partial_sums = {.name = "partial_sums",
                                          .kind = OP_ELEMENTWISE,
                                          .formula = "sums_over_some_rows($0)",
                                          .express = express_term,
                                          .gives_column_sums = true};
static const struct op op_add_partial_sums = {.name = "add_partial_sums",
                                              .kind = OP_KERNEL,
                                              .operands = "y partial_sums",
                                              .formula = "sum_over_rows($0)",
                                              .infer = infer_one_row,
                                              .is_batched = true};

struct row_fuser {
    struct rewriter base;
    const struct batch_size *largest;
};

/* `sum` is a sum over the rows of `terms`. */
static struct node *sum_in_two_stages(struct row_fuser *fuser, struct node sum,
                                      struct node *terms) {
    struct graph *g = fuser->base.to;
    size_t blocks = count_row_blocks(tile_column_sums(terms->shape.cols),
                                     (size_t)row_count(terms->shape, fuser->largest));
    struct node partial = {
        .op = &op_partial_sums, .in = {terms}, .shape = fixed_shape(1 + blocks, terms->shape.cols)};
    struct node *sums =
        named(g, arena_printf(g->arena, "%s_sums", name_tail(sum.name, 2)), graph_add(g, partial));
    return graph_add(
        g, (struct node){
               .op = &op_add_partial_sums, .in = {sums}, .home = sum.home, .name = sum.name});
}

static struct node *fuse_norm(struct row_fuser *fuser, const struct node *old) {
    struct node node = with_new_inputs(&fuser->base, old);
    if (old->op == &op_layer_norm) {
        node.op = &op_norm;
        node.results[0] = NULL;
        return append_copy(&fuser->base, node);
    }
    node.options = maker_of(old->in[2])->options; /* the forward pass's, which made the moments */
    if (old->op == &op_layer_norm_grad) {
        node.op = &op_norm_grad;
        node.in[2] = node.in[3];
        node.in[3] = NULL;
        return append_copy(&fuser->base, node);
    }
    struct node terms = {
        .op = &op_scale_terms, .in = {node.in[0], node.in[1]}, .options = node.options};
    return sum_in_two_stages(fuser, node, graph_add(fuser->base.to, terms));
}

static struct node *fuse_node(struct rewriter *rewriter, const struct node *old) {
    struct row_fuser *fuser = (struct row_fuser *)rewriter;
    bool is_norm = old->op == &op_layer_norm || old->op == &op_layer_norm_grad ||
                   old->op == &op_layer_norm_scale_grad;
    if (is_norm && row_fits_a_block(old->shape.cols))
        return fuse_norm(fuser, old);
    struct node node = with_new_inputs(rewriter, old);
    return old->op == &op_sum_rows && old->in[0]->shape.dim
               ? sum_in_two_stages(fuser, node, node.in[0])
               : append_copy(rewriter, node);
}

struct graph *fuse_rows(const struct graph *g, const struct batch_size *largest) {
    struct row_fuser fuser = {.largest = largest};
    return rewrite(&fuser.base, g, fuse_node);
}
