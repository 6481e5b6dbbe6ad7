/* What a GPU wants done otherwise. cuBLASLt runs no generated epilogue, but it can add a bias or a
 * whole matrix as it writes. */
#include "ops/ops.h"
#include "passes/passes.h"

static double product_flops(const struct node *y, const double *counts) {
    return op_matmul.flops(y, counts);
}

// clang-format off
#define LIKE_MATMUL OP_KERNEL, .takes_epilogue = true, .splits_columns = true, \
    .flops = product_flops, .narrow_inputs = 1 << 0 | 1 << 1
// clang-format on

static const struct op op_matmul_bias = {"matmul_bias", LIKE_MATMUL, .gives_narrow = true,
                                         .inputs_like_result = 1 << 2};
static const struct op op_matmul_add = {"matmul_add", LIKE_MATMUL};

static size_t *count_uses(const struct graph *g) {
    const bool *is_live = graph_live_nodes(g);
    size_t *uses = NEW_ARRAY(g->arena, size_t, g->nodes.count);
    for (size_t i = 0; i < GINC_OUTPUT_KINDS; i++)
        if (g->outputs[i])
            uses[g->outputs[i]->id]++;
    for (size_t id = 0; id < g->nodes.count; id++)
        for (size_t i = 0; is_live[id] && i < MAX_INPUTS && g->nodes.items[id]->in[i]; i++)
            uses[g->nodes.items[id]->in[i]->id]++;
    return uses;
}

static bool take_product(struct node *sum, size_t side, const size_t *uses) {
    struct node *product = sum->in[side], *term = sum->in[!side];
    bool is_bias = has_one_row(term->shape) && term->shape.cols == sum->shape.cols;
    if (product->op != &op_matmul || uses[product->id] > 1 || is_stored(product) ||
        term->op->kind == OP_CONSTANT || !same_shape(product->shape, sum->shape) ||
        !(is_bias || same_shape(term->shape, sum->shape)))
        return false;
    sum->op = is_bias ? &op_matmul_bias : &op_matmul_add;
    sum->options = product->options;
    sum->in[0] = product->in[0];
    sum->in[1] = product->in[1];
    sum->in[2] = term;
    return true;
}

/* Tensor cores want rows that start on whole lines, and many rows at a time. */
static void widen_room(struct node *room, size_t most_rows) {
    enum { COLUMN_UNIT = 64, ROOMY_ELEMENTS = 1 << 27 };
    room->shape.cols = (room->shape.cols + COLUMN_UNIT - 1) / COLUMN_UNIT * COLUMN_UNIT;
    size_t roomy = ROOMY_ELEMENTS / room->shape.cols;
    room->shape.rows = roomy > room->shape.rows ? roomy : room->shape.rows;
    room->shape.rows = most_rows < room->shape.rows ? most_rows : room->shape.rows;
}

void fit_to_gpu(struct graph *g, const size_t *max_counts) {
    const size_t *uses = count_uses(g);
    for (size_t id = 0; id < g->nodes.count; id++) {
        struct node *node = g->nodes.items[id];
        if (node->op == &op_add && !take_product(node, 1, uses))
            take_product(node, 0, uses);
        if (workspace_of(node))
            widen_room(workspace_of(node), max_counts[node->shape.count]);
    }
}
