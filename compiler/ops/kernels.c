/* Ops that call the runtime: the op named x calls ginc_x, with its results and then its inputs. */
#include "ops/ops.h"

static struct shape with_cols(struct shape shape, size_t cols) {
    shape.cols = cols;
    return shape;
}

static struct shape one_row(size_t cols) {
    return (struct shape){GINC_FIXED, 1, cols};
}

static bool like_first_input(struct graph *g, struct node *y) {
    (void)g;
    y->shape = y->in[0]->shape;
    return true;
}

static bool like_one_row(struct graph *g, struct node *y) {
    (void)g;
    y->shape = one_row(y->in[0]->shape.cols);
    return true;
}

/* A dimension, as the rows of a shape. */
static struct shape dimension(struct shape shape, bool is_columns) {
    return is_columns ? (struct shape){GINC_FIXED, shape.cols, 1} : shape;
}

static bool infer_matmul(struct graph *g, struct node *y) {
    struct shape a = y->in[0]->shape, b = y->in[1]->shape;
    bool flips_a = y->options.transpose_a, flips_b = y->options.transpose_b;
    struct shape across = dimension(b, !flips_b);
    if (!same_rows(dimension(a, !flips_a), dimension(b, flips_b)) || across.count != GINC_FIXED)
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

static double matmul_flops(const struct node *y, const double *counts) {
    struct shape a = y->in[0]->shape;
    return 2 * row_count(a, counts) * (double)a.cols * (double)y->shape.cols;
}

const struct op op_matmul = {"matmul",
                             OP_KERNEL,
                             matmul_gradient,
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
    return graph_add(g, (struct node){&op_matmul, {a, b}, .options = options});
}

static bool infer_gather(struct graph *g, struct node *y) {
    y->shape = with_cols(y->in[1]->shape, y->in[0]->shape.cols);
    y->dtype = y->in[0]->dtype;
    return y->in[1]->dtype == GINC_I32 || mismatch(g, y, 0, 1);
}

static void gather_gradient(struct graph *g, struct node *y, struct node *dy, struct node **dx) {
    dx[0] = scatter(g, dy, y->in[1], y->in[0]->shape);
    dx[0]->options = y->options;
}

const struct op op_gather = {"gather",
                             OP_KERNEL,
                             gather_gradient,
                             .infer = infer_gather,
                             .row_inputs = 1 << 1,
                             .takes_epilogue = true};

struct node *gather(struct graph *g, struct node *table, struct node *indexes) {
    return gather_from(g, table, indexes, 0);
}

struct node *gather_from(struct graph *g, struct node *table, struct node *indexes,
                         size_t first_row) {
    return graph_add(
        g,
        (struct node){&op_gather, {table, indexes}, .options = {.first_row = (uint32_t)first_row}});
}

static bool infer_scatter(struct graph *g, struct node *y) {
    return same_rows(y->in[0]->shape, y->in[1]->shape) || mismatch(g, y, 0, 1);
}

static void scatter_gradient(struct graph *g, struct node *y, struct node *dy, struct node **dx) {
    dx[0] = gather_from(g, dy, y->in[1], y->options.first_row);
}

const struct op op_scatter = {"scatter", OP_KERNEL, scatter_gradient, .infer = infer_scatter,
                              .takes_epilogue = true};

struct node *scatter(struct graph *g, struct node *rows, struct node *indexes, struct shape table) {
    return graph_add(g, (struct node){&op_scatter, {rows, indexes}, .shape = table});
}

static const struct op op_sum_rows = {"sum_rows", OP_KERNEL, .infer = like_one_row,
                                      .takes_either = true};

struct node *sum_rows(struct graph *g, struct node *x) {
    return graph_add(g, (struct node){&op_sum_rows, .in = {x}});
}

struct node *sum_columns(struct graph *g, struct node *x) {
    return matmul(g, x, false,
                  copy(g, constant(g, 1), (struct shape){GINC_FIXED, x->shape.cols, 1}), false);
}

static bool infer_layer_norm(struct graph *g, struct node *y) {
    y->shape = y->in[0]->shape;
    graph_add_result(g, y, "moments", with_cols(y->shape, 2));
    for (size_t i = 1; i <= 2 && y->in[i]; i++)
        if (!same_shape(y->in[i]->shape, one_row(y->shape.cols)))
            return mismatch(g, y, 0, i);
    return true;
}

static const struct op op_layer_norm_grad = {"layer_norm_grad", OP_KERNEL,
                                             .infer = like_first_input, .takes_epilogue = true};
static const struct op op_layer_norm_scale_grad = {"layer_norm_scale_grad", OP_KERNEL,
                                                   .infer = like_one_row};

static void layer_norm_gradient(struct graph *g, struct node *y, struct node *dy,
                                struct node **dx) {
    struct node *x = y->in[0], *moments = y->results[0];
    dx[0] = graph_add(g, (struct node){&op_layer_norm_grad,
                                       {dy, x, moments, y->in[1]},
                                       .options.skips_mean = y->options.skips_mean});
    dx[1] = graph_add(g, (struct node){&op_layer_norm_scale_grad, .in = {dy, x, moments}});
    dx[2] = sum_rows(g, dy);
}

static const struct op op_layer_norm = {"layer_norm",         OP_KERNEL,
                                        layer_norm_gradient,  .infer = infer_layer_norm,
                                        .row_inputs = 1 << 0, .takes_epilogue = true};

struct node *layer_norm(struct graph *g, struct node *x, struct node *scale, struct node *shift,
                        double epsilon) {
    return graph_add(
        g,
        (struct node){&op_layer_norm, {x, scale, shift}, .options = {.epsilon = (float)epsilon}});
}

struct node *rms_norm(struct graph *g, struct node *x, struct node *scale, double epsilon) {
    struct ginc_options options = {.epsilon = (float)epsilon, .skips_mean = true};
    return graph_add(g, (struct node){&op_layer_norm, {x, scale}, .options = options});
}

static bool infer_cross_entropy(struct graph *g, struct node *y) {
    y->shape = with_cols(y->in[0]->shape, 1);
    graph_add_result(g, y, "log_sum", y->shape);
    return same_shape(y->in[1]->shape, y->shape) || mismatch(g, y, 0, 1);
}

static void cross_entropy_gradient(struct graph *g, struct node *y, struct node *dy,
                                   struct node **dx) {
    struct node *logits = y->in[0];
    struct node *probabilities = exponential(g, subtract(g, logits, y->results[0]));
    dx[0] = multiply(g, dy, subtract(g, probabilities, one_hot(g, y->in[1], logits->shape.cols)));
}

static const struct op op_cross_entropy = {"cross_entropy", OP_KERNEL, cross_entropy_gradient,
                                           .infer = infer_cross_entropy,
                                           .row_inputs = 1 << 0 | 1 << 1};

struct node *cross_entropy(struct graph *g, struct node *logits, struct node *labels) {
    return graph_add(g, (struct node){&op_cross_entropy, .in = {logits, labels}});
}

static bool infer_row_max(struct graph *g, struct node *y) {
    (void)g;
    y->shape = with_cols(y->in[0]->shape, 1);
    return true;
}

/* Ties share it. */
static void row_max_gradient(struct graph *g, struct node *y, struct node *dy, struct node **dx) {
    struct node *zero = constant(g, 0), *is_top = where_less(g, y->in[0], y, zero, constant(g, 1));
    dx[0] = multiply(g, is_top, divide(g, dy, sum_columns(g, is_top)));
}

static const struct op op_row_max = {"row_max", OP_KERNEL, row_max_gradient, .infer = infer_row_max,
                                     .row_inputs = 1 << 0};

struct node *row_max(struct graph *g, struct node *x) {
    return graph_add(g, (struct node){&op_row_max, .in = {x}});
}

static bool infer_row_squares(struct graph *g, struct node *y) {
    y->shape = with_cols(y->in[0]->shape, 1);
    graph_add_result(g, y, "other_squares", y->shape);
    return same_shape(y->in[0]->shape, y->in[1]->shape) || mismatch(g, y, 0, 1);
}

static const struct op op_row_squares = {"row_squares", OP_KERNEL, .infer = infer_row_squares,
                                         .takes_prologue = true};

struct node *row_squares(struct graph *g, struct node *a, struct node *b) {
    return graph_add(g, (struct node){&op_row_squares, .in = {a, b}});
}

static bool infer_shift_columns(struct graph *g, struct node *y) {
    (void)g;
    y->shape = with_cols(y->in[0]->shape, y->shape.cols);
    return true;
}

static void shift_columns_gradient(struct graph *g, struct node *y, struct node *dy,
                                   struct node **dx) {
    dx[0] = shift_columns(g, dy, -y->options.shift, y->in[0]->shape.cols);
}

static const struct op op_shift_columns = {"shift_columns",        OP_KERNEL,
                                           shift_columns_gradient, .infer = infer_shift_columns,
                                           .row_inputs = 1 << 0,   .takes_epilogue = true};

struct node *shift_columns(struct graph *g, struct node *x, ptrdiff_t shift, size_t cols) {
    return graph_add(
        g,
        (struct node){&op_shift_columns, {x}, .shape.cols = cols, .options.shift = (int32_t)shift});
}

static bool infer_span_loss(struct graph *g, struct node *y) {
    y->shape = y->in[1]->shape;
    graph_add_result(g, y, "slopes", y->in[0]->shape);
    return y->in[0]->shape.cols == 2 || mismatch(g, y, 0, 3);
}

static void span_loss_gradient(struct graph *g, struct node *y, struct node *dy, struct node **dx) {
    dx[0] = multiply(g, y->results[0], gather(g, dy, input(g, GINC_TOKEN_EXAMPLES)));
}

static const struct op op_span_loss = {"span_loss", OP_KERNEL, span_loss_gradient,
                                       .infer = infer_span_loss};

struct node *span_loss(struct graph *g, struct node *logits, struct node *targets) {
    struct node *firsts = input(g, GINC_FIRST_TOKENS), *lasts = input(g, GINC_LAST_TOKENS);
    return graph_add(g, (struct node){&op_span_loss, .in = {logits, firsts, lasts, targets}});
}

/* More rows would take more memory, and fewer would read the matrix more often. */
enum { ROWS_OF_LOGITS = 512 };

static void add_room_for_logits(struct graph *g, struct node *y, const struct node *matrix) {
    graph_add_result(g, y, "logits",
                     (struct shape){GINC_FIXED, ROWS_OF_LOGITS, matrix->shape.rows});
}

static bool infer_vocabulary_loss(struct graph *g, struct node *y) {
    y->shape = with_cols(y->in[0]->shape, 1);
    graph_add_result(g, y, "guesses", with_cols(y->shape, 2 * GINC_GUESS_COUNT));
    add_room_for_logits(g, y, y->in[2]);
    return y->in[0]->shape.cols == y->in[2]->shape.cols || mismatch(g, y, 0, 2);
}

static bool infer_vocabulary_loss_grad(struct graph *g, struct node *y) {
    const struct node *matrix = y->in[3], *bias = y->in[4];
    y->shape = y->in[1]->shape;
    graph_add_result(g, y, "dmatrix", y->options.skips_matrix_grad ? one_row(0) : matrix->shape);
    graph_add_result(g, y, "dbias", bias ? bias->shape : one_row(0));
    graph_add_result(g, y, "losses", y->in[0]->shape);
    add_room_for_logits(g, y, matrix);
    return true;
}

static double vocabulary_flops(const struct node *y, const double *counts) {
    bool is_gradient = y->results[2];
    struct shape matrix = y->in[2 + is_gradient]->shape;
    double products = is_gradient ? 3 - y->options.skips_matrix_grad : 1;
    return 2 * products * row_count(y->shape, counts) * (double)matrix.rows * (double)matrix.cols;
}

static const struct op op_vocabulary_loss_grad = {"vocabulary_loss_grad",
                                                  OP_KERNEL,
                                                  .infer = infer_vocabulary_loss_grad,
                                                  .calls_matmul = true,
                                                  .flops = vocabulary_flops,
                                                  .ends_with_workspace = true,
                                                  .narrow_inputs = 1 << 1 | 1 << 3};

static void vocabulary_loss_gradient(struct graph *g, struct node *y, struct node *dy,
                                     struct node **dx) {
    dx[0] =
        graph_add(g, (struct node){&op_vocabulary_loss_grad,
                                   {dy, y->in[0], y->in[1], y->in[2], y->in[3]},
                                   .options = {.skips_matrix_grad = !y->in[2]->needs_gradient}});
    dx[2] = dx[0]->results[0];
    dx[3] = dx[0]->results[1];
    y->twin = dx[0]->results[2];
}

static const struct op op_vocabulary_loss = {
    "vocabulary_loss",           OP_KERNEL,
    vocabulary_loss_gradient,    .infer = infer_vocabulary_loss,
    .calls_matmul = true,        .flops = vocabulary_flops,
    .ends_with_workspace = true, .narrow_inputs = 1 << 0 | 1 << 2};

struct node *vocabulary_loss(struct graph *g, struct node *x, struct node *labels,
                             struct node *matrix, struct node *bias) {
    return graph_add(g, (struct node){&op_vocabulary_loss, .in = {x, labels, matrix, bias}});
}

const struct op *const kernel_ops[] = {
    &op_row_max,
    &op_span_loss,
    &op_vocabulary_loss,
    &op_vocabulary_loss_grad,
    &op_matmul,
    &op_gather,
    &op_scatter,
    &op_sum_rows,
    &op_layer_norm,
    &op_layer_norm_grad,
    &op_layer_norm_scale_grad,
    &op_cross_entropy,
    &op_row_squares,
    &op_shift_columns,
    NULL,
};
