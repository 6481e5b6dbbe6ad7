/* The primitives that elementwise ops expand to, run in float32 here, against libm in float64. */
#include "passes/passes.h"
#include "samples.h"
#include "scalar/rounding.h"
#include "scalar/routines.h"
#include "unit.h"

#include <math.h>

union word {
    float real;
    uint32_t bits;
};

struct machine {
    struct arena *arena;
    struct map expanded; /* each routine's result, by name */
    uint32_t row, column;
};

static union word run(struct machine *m, const struct scalar *s, const union word *args);

static union word call(struct machine *m, const struct routine *routine, const union word *args) {
    void **result = map_slot(&m->expanded, routine->name);
    if (!*result)
        *result = expand_routine(&(struct body){.arena = m->arena}, routine);
    return run(m, *result, args);
}

#define REAL(x)                                                                                    \
    return (union word) {                                                                          \
        .real = (x)                                                                                \
    }
#define BITS(x)                                                                                    \
    return (union word) {                                                                          \
        .bits = (x)                                                                                \
    }
#define EITHER(op)                                                                                 \
    if (is_real)                                                                                   \
        REAL(x[0].real op x[1].real);                                                              \
    else                                                                                           \
        BITS(x[0].bits op x[1].bits)

static union word run(struct machine *m, const struct scalar *s, const union word *args) {
    union word x[MAX_SCALAR_INPUTS] = {0};
    for (size_t i = 0; i < MAX_SCALAR_INPUTS && s->in[i]; i++)
        x[i] = run(m, s->in[i], args);
    bool is_real = s->in[0] && s->in[0]->type == SCALAR_FLOAT;
    // clang-format off
    switch (s->primitive) {
    case PRIM_CONSTANT: BITS(s->bits);
    case PRIM_ARGUMENT: return args[s->bits];
    case PRIM_ROW: BITS(m->row);
    case PRIM_COLUMN: BITS(m->column);
    case PRIM_CALL: return call(m, s->callee, x);
    case PRIM_ADD: EITHER(+);
    case PRIM_SUBTRACT: EITHER(-);
    case PRIM_MULTIPLY: EITHER(*);
    case PRIM_DIVIDE: REAL(x[0].real / x[1].real);
    case PRIM_NEGATE: REAL(-x[0].real);
    case PRIM_FMA: REAL(fmaf(x[0].real, x[1].real, x[2].real));
    case PRIM_SQRT: REAL(sqrtf(x[0].real));
    case PRIM_ABS: REAL(fabsf(x[0].real));
    case PRIM_LESS: BITS(is_real ? x[0].real < x[1].real : x[0].bits < x[1].bits);
    case PRIM_EQUAL: BITS(x[0].bits == x[1].bits);
    case PRIM_SELECT: return x[0].bits ? x[1] : x[2];
    case PRIM_XOR: BITS(x[0].bits ^ x[1].bits);
    case PRIM_SHIFT_LEFT: BITS(x[0].bits << x[1].bits);
    case PRIM_SHIFT_RIGHT: BITS(x[0].bits >> x[1].bits);
    case PRIM_TO_FLOAT: REAL((float)(int32_t)x[0].bits);
    default: return x[0];
    }
    // clang-format on
}

static struct machine machine_create(void) {
    struct arena *arena = arena_create();
    return (struct machine){arena, .expanded = {.arena = arena}};
}

static void check_light_node(struct machine *m, const struct node *node,
                             const struct matrix *values) {
    struct body body = {.arena = m->arena};
    struct scalar *inputs[MAX_INPUTS] = {0};
    for (size_t i = 0; i < MAX_INPUTS && node->in[i]; i++)
        inputs[i] =
            s_argument(&body, i, node->in[i]->dtype == GINC_F32 ? SCALAR_FLOAT : SCALAR_BITS, NULL);
    const struct scalar *result = node->op->express(&body, node, inputs);
    struct matrix y = values[node->id];
    for (size_t at = 0; at < y.rows * y.cols; at++) {
        m->row = (uint32_t)(at / y.cols);
        m->column = (uint32_t)(at % y.cols);
        union word args[MAX_INPUTS];
        double size = 1 + fabs(y.at[at]);
        for (size_t i = 0; i < MAX_INPUTS && node->in[i]; i++) {
            double x = broadcast_at(values[node->in[i]->id], m->row, m->column);
            bool is_real = node->in[i]->dtype == GINC_F32;
            args[i] = is_real ? (union word){.real = (float)x} : (union word){.bits = (uint32_t)x};
            size += is_real ? fabs(x) : 0;
        }
        union word word = run(m, result, args);
        float found = node->dtype == GINC_F32 ? word.real : (float)word.bits;
        CHECK(fabs(found - y.at[at]) <= 1e-6 * size, "%s gives %.9g, not %.9g", node->op->name,
              found, y.at[at]);
    }
}

TEST(every_light_op_matches_the_reference) {
    struct machine m = machine_create();
    for (size_t i = 0; i < sample_count; i++) {
        struct sample *s = sample_create(m.arena, i, 1, 12, 3);
        differentiate(s->world.graph, &(struct seed){s->y, s->dy}, 1);
        const struct matrix *values = evaluate_reference(&s->world);
        for (size_t id = 0; id < s->world.graph->nodes.count; id++)
            if (s->world.graph->nodes.items[id]->op->kind == OP_ELEMENTWISE)
                check_light_node(&m, s->world.graph->nodes.items[id], values);
    }
    arena_destroy(m.arena);
}

static double exact_gelu(double x) {
    return x * erfc(-x / sqrt(2)) / 2;
}

static float apply(struct machine *m, const struct routine *routine, float x) {
    return call(m, routine, &(union word){.real = x}).real;
}

TEST(elementary_functions_are_accurate_over_their_range) {
    const struct {
        const struct routine *routine;
        double (*exact)(double);
        double low, high, floor; /* the error is relative to the result plus `floor` */
    } cases[] = {
        {&exp_routine, exp, -69, 87, 0},         {&expm1_routine, expm1, -100, 87, 0},
        {&expm1_routine, expm1, -1e-4, 1e-4, 0}, {&log_routine, log, 1e-30, 2, 0},
        {&log_routine, log, 2, 1e30, 0},         {&tanh_routine, tanh, -60, 60, 0},
        {&tanh_routine, tanh, -1e-3, 1e-3, 0},   {&gelu_routine, exact_gelu, -20, 20, 1},
    };
    struct machine m = machine_create();
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (int n = 0; n < 1000; n++) {
            float x = (float)(cases[i].low + (cases[i].high - cases[i].low) * draw(&seed));
            double wanted = cases[i].exact(x), found = apply(&m, cases[i].routine, x);
            CHECK(fabs(found - wanted) <= 4e-7 * (fabs(wanted) + cases[i].floor),
                  "%s(%.9g) is %.9g, not %.9g", cases[i].routine->name, x, found, wanted);
        }
    }
    arena_destroy(m.arena);
}

TEST(a_wave_is_accurate_after_many_turns_and_exact_at_quarters) {
    struct machine m = machine_create();
    uint64_t seed = 1;
    for (int n = 0; n < 1000; n++) {
        union word x[] = {{.real = (float)(2 * draw(&seed) - 1)},
                          {.real = (float)n},
                          {.real = (float)(n % 3) / -4}};
        double wanted = cos(2 * M_PI * ((double)x[0].real * n + x[2].real));
        assert_true(fabs(call(&m, &wave_routine, x).real - wanted) < 2e-7);
        x[0].real = 0.25f;
        assert_true(call(&m, &wave_routine, x).real == round(cos(M_PI * (n - n % 3) / 2)));
    }
    arena_destroy(m.arena);
}

TEST(extreme_inputs_neither_wrap_nor_hide_nan) {
    struct machine m = machine_create();
    assert_true(apply(&m, &exp_routine, -1e30f) == 0);
    assert_true(isinf(apply(&m, &exp_routine, 1000)));
    assert_true(apply(&m, &tanh_routine, 1e30f) == 1 && apply(&m, &tanh_routine, -1e30f) == -1);
    assert_true(apply(&m, &gelu_routine, 1e30f) == 1e30f && apply(&m, &gelu_routine, -1e30f) == 0);
    const struct routine *routines[] = {&exp_routine, &expm1_routine, &tanh_routine, &gelu_routine,
                                        &gelu_derivative_routine};
    for (size_t i = 0; i < COUNT_OF(routines); i++)
        assert_true(isnan(apply(&m, routines[i], NAN)));
    arena_destroy(m.arena);
}

TEST(random_draws_have_the_right_distribution) {
    enum { DRAWS = 20000 };
    struct machine m = machine_create();
    double sum = 0, squares = 0, fourths = 0, dropped = 0, both_dropped = 0;
    for (uint32_t i = 0; i < DRAWS; i++) {
        union word args[] = {{.bits = 7}, {.bits = i}}, next_row[] = {{.bits = 8}, {.bits = i}};
        double x = call(&m, &random_normal_routine, args).real;
        sum += x, squares += x * x, fourths += x * x * x * x;
        bool is_dropped = call(&m, &random_bits_routine, args).bits < UINT32_MAX / 4;
        dropped += is_dropped;
        both_dropped +=
            is_dropped && call(&m, &random_bits_routine, next_row).bits < UINT32_MAX / 4;
    }
    /* Each bound is about four standard errors. */
    assert_true(fabs(sum / DRAWS) < 0.03 && fabs(squares / DRAWS - 1) < 0.04 &&
                fabs(fourths / DRAWS - 3) < 0.3);
    assert_true(fabs(dropped / DRAWS - 0.25) < 0.013 &&
                fabs(both_dropped / DRAWS - 0.0625) < 0.007);
    arena_destroy(m.arena);
}

/* A type with so many bits of precision, whose normal numbers lie in [2^lowest, 2^(highest + 1)).
 */
static double nearest(double x, int bits, int lowest, int highest) {
    int exponent = x == 0 || ilogb(x) < lowest ? lowest : ilogb(x);
    double unit = ldexp(1, exponent + 1 - bits), rounded = nearbyint(x / unit) * unit;
    return fabs(rounded) < ldexp(2, highest) ? rounded : x * INFINITY;
}

/* Every float's upper half, with the lower halves that lie at and beside ties. */
TEST(rounding_to_16_bits_is_exact) {
    static const uint32_t lows[] = {0,      0x0FFF, 0x1000, 0x1001, 0x3000,
                                    0x7FFF, 0x8000, 0xF000, 0xFFFF};
    struct machine m = machine_create();
    for (size_t i = 0; i < COUNT_OF(lows) << 16; i++) {
        union word x = {.bits = (uint32_t)i << 16 | lows[i >> 16]};
        float found[] = {call(&m, &bfloat16_routine, &x).real, call(&m, &float16_routine, &x).real};
        double wanted[] = {isfinite(x.real) ? nearest(x.real, 8, -126, 127) : x.real,
                           isfinite(x.real) ? nearest(x.real, 11, -14, 15) : x.real};
        for (size_t type = 0; type < 2; type++)
            CHECK(isnan(x.real)
                      ? isnan(found[type])
                      : found[type] == wanted[type] && !signbit(found[type]) == !signbit(x.real),
                  "%a gives %a, not %a", x.real, found[type], wanted[type]);
    }
    arena_destroy(m.arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_light_op_matches_the_reference),
        cmocka_unit_test(elementary_functions_are_accurate_over_their_range),
        cmocka_unit_test(a_wave_is_accurate_after_many_turns_and_exact_at_quarters),
        cmocka_unit_test(extreme_inputs_neither_wrap_nor_hide_nan),
        cmocka_unit_test(rounding_to_16_bits_is_exact),
        cmocka_unit_test(random_draws_have_the_right_distribution),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
