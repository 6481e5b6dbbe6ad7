/* Elementary functions and activations. */
#include "ops/elementwise.h"
#include "scalar/routines.h"

#include <math.h>

EXPRESS(express_sqrt) {
    return S(b, SQRT, x[0]);
}

GRADIENT(sqrt_gradient) {
    dx[0] = scale(g, divide(g, dy, y), 0.5);
}

static const struct op op_sqrt = {
    .name = "sqrt", .kind = OP_ELEMENTWISE, .gradient = sqrt_gradient, .express = express_sqrt};

struct node *square_root(struct graph *g, struct node *x) {
    return apply(g, &op_sqrt, x, NULL);
}

EXPRESS(express_exp) {
    return CALL(b, exp_routine, x[0]);
}

GRADIENT(exp_gradient) {
    dx[0] = multiply(g, dy, y);
}

static const struct op op_exp = {
    .name = "exp", .kind = OP_ELEMENTWISE, .gradient = exp_gradient, .express = express_exp};

struct node *exponential(struct graph *g, struct node *x) {
    return apply(g, &op_exp, x, NULL);
}

EXPRESS(express_expm1) {
    return CALL(b, expm1_routine, x[0]);
}

GRADIENT(expm1_gradient) {
    dx[0] = multiply_add(g, dy, y, dy);
}

static const struct op op_expm1 = {
    .name = "expm1", .kind = OP_ELEMENTWISE, .gradient = expm1_gradient, .express = express_expm1};

struct node *exp_minus_one(struct graph *g, struct node *x) {
    return apply(g, &op_expm1, x, NULL);
}

EXPRESS(express_log) {
    return CALL(b, log_routine, x[0]);
}

GRADIENT(log_gradient) {
    dx[0] = divide(g, dy, y->in[0]);
}

static const struct op op_log = {
    .name = "log", .kind = OP_ELEMENTWISE, .gradient = log_gradient, .express = express_log};

struct node *logarithm(struct graph *g, struct node *x) {
    return apply(g, &op_log, x, NULL);
}

EXPRESS(express_tanh) {
    return CALL(b, tanh_routine, x[0]);
}

GRADIENT(tanh_gradient) {
    dx[0] = subtract(g, dy, multiply(g, multiply(g, dy, y), y));
}

static const struct op op_tanh = {
    .name = "tanh", .kind = OP_ELEMENTWISE, .gradient = tanh_gradient, .express = express_tanh};

struct node *hyperbolic_tangent(struct graph *g, struct node *x) {
    return apply(g, &op_tanh, x, NULL);
}

EXPRESS(express_gelu_derivative) {
    return CALL(b, gelu_derivative_routine, x[0]);
}

static const struct op op_gelu_derivative = {.name = "gelu_derivative",
                                             .kind = OP_ELEMENTWISE,
                                             .formula = "gelu'($0)",
                                             .express = express_gelu_derivative,
                                             .gives_narrow = true};

EXPRESS(express_gelu) {
    return CALL(b, gelu_routine, x[0]);
}

/* The derivative needs only x, so fusion moves it beside the GELU, whose work it shares. */
GRADIENT(gelu_gradient) {
    dx[0] = multiply(g, dy, apply(g, &op_gelu_derivative, y->in[0], NULL));
}

static const struct op op_gelu = {
    .name = "gelu", .kind = OP_ELEMENTWISE, .gradient = gelu_gradient, .express = express_gelu};

struct node *gelu(struct graph *g, struct node *x) {
    return apply(g, &op_gelu, x, NULL);
}

EXPRESS(express_gelu_tanh_derivative) {
    return CALL(b, gelu_tanh_derivative_routine, x[0]);
}

static const struct op op_gelu_tanh_derivative = {.name = "gelu_tanh_derivative",
                                                  .kind = OP_ELEMENTWISE,
                                                  .formula = "gelu_tanh'($0)",
                                                  .express = express_gelu_tanh_derivative,
                                                  .gives_narrow = true};

EXPRESS(express_gelu_tanh) {
    return CALL(b, gelu_tanh_routine, x[0]);
}

GRADIENT(gelu_tanh_gradient) {
    dx[0] = multiply(g, dy, apply(g, &op_gelu_tanh_derivative, y->in[0], NULL));
}

static const struct op op_gelu_tanh = {.name = "gelu_tanh",
                                       .kind = OP_ELEMENTWISE,
                                       .gradient = gelu_tanh_gradient,
                                       .express = express_gelu_tanh};

struct node *gelu_tanh(struct graph *g, struct node *x) {
    return apply(g, &op_gelu_tanh, x, NULL);
}

struct node *relu(struct graph *g, struct node *x) {
    return maximum(g, x, constant(g, 0));
}

struct node *sigmoid(struct graph *g, struct node *x) {
    struct node *half = constant(g, 0.5);
    return multiply_add(g, hyperbolic_tangent(g, multiply(g, x, half)), half, half);
}

struct node *silu(struct graph *g, struct node *x) {
    return multiply(g, x, sigmoid(g, x));
}

struct node *power(struct graph *g, struct node *x, double exponent) {
    if (exponent == 1)
        return x;
    return exponential(g, scale(g, logarithm(g, maximum(g, x, constant(g, 1e-30))), exponent));
}

EXPRESS(express_wave) {
    return CALL(b, wave_routine, x[0], x[1], x[2]);
}

GRADIENT(wave_gradient) {
    struct node *derivative = wave(g, y->in[0], y->in[1], add(g, y->in[2], constant(g, 0.25)));
    dx[2] = multiply(g, dy, scale(g, derivative, 2 * M_PI));
    dx[0] = multiply(g, dx[2], y->in[1]);
    dx[1] = multiply(g, dx[2], y->in[0]);
}

static const struct op op_wave = {.name = "wave",
                                  .kind = OP_ELEMENTWISE,
                                  .formula = "cos(2 pi ($0 * $1 + $2))",
                                  .gradient = wave_gradient,
                                  .express = express_wave};

struct node *wave(struct graph *g, struct node *rate, struct node *t, struct node *phase) {
    return graph_add(g, (struct node){.op = &op_wave, .in = {rate, t, phase}});
}

const struct op *const function_ops[] = {&op_sqrt,
                                         &op_exp,
                                         &op_expm1,
                                         &op_log,
                                         &op_tanh,
                                         &op_gelu,
                                         &op_gelu_derivative,
                                         &op_gelu_tanh,
                                         &op_gelu_tanh_derivative,
                                         &op_wave,
                                         NULL};
