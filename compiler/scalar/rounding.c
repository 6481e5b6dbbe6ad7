#include "scalar/rounding.h"

#include <math.h>

static struct scalar *clear_low_bits(struct body *b, struct scalar *bits, uint32_t count) {
    return S(b, SHIFT_LEFT, S(b, SHIFT_RIGHT, bits, s_bits(b, count)), s_bits(b, count));
}

static struct scalar *build_bfloat16(struct body *b, struct scalar *const *x) {
    struct scalar *bits = s_named("bits", S(b, AS_BITS, x[0]));
    struct scalar *odd =
        s_named("odd", S(b, SHIFT_RIGHT, S(b, SHIFT_LEFT, bits, s_bits(b, 15)), s_bits(b, 31)));
    struct scalar *raised = s_named("raised", S(b, ADD, S(b, ADD, bits, s_bits(b, 0x7FFF)), odd));
    return S(b, SELECT, S(b, LESS, S(b, ABS, x[0]), s_real(b, INFINITY)),
             S(b, AS_FLOAT, clear_low_bits(b, raised, 16)), x[0]);
}

const struct routine bfloat16_routine = {.name = "to_bfloat16",
                                         .doc = "The nearest bfloat16.",
                                         .result = SCALAR_FLOAT,
                                         .params = {{"x", SCALAR_FLOAT}},
                                         .build = build_bfloat16};

static struct scalar *build_tf32(struct body *b, struct scalar *const *x) {
    struct scalar *raised = s_named("raised", S(b, ADD, S(b, AS_BITS, x[0]), s_bits(b, 0x1000)));
    return S(b, SELECT, S(b, LESS, S(b, ABS, x[0]), s_real(b, INFINITY)),
             S(b, AS_FLOAT, clear_low_bits(b, raised, 13)), x[0]);
}

const struct routine tf32_routine = {.name = "to_tf32",
                                     .doc = "The nearest TF32, with ties away from zero.",
                                     .result = SCALAR_FLOAT,
                                     .params = {{"x", SCALAR_FLOAT}},
                                     .build = build_tf32};

static struct scalar *build_float16(struct body *b, struct scalar *const *x) {
    const float smallest_normal = 0x1p-14f, overflow = 65520;
    struct scalar *size = s_named("size", S(b, ABS, x[0]));
    struct scalar *power =
        s_named("power", S(b, AS_FLOAT, clear_low_bits(b, S(b, AS_BITS, size), 23)));
    power = S(b, SELECT, S(b, LESS, power, s_real(b, smallest_normal)), s_real(b, smallest_normal),
              power);
    struct scalar *magic = s_named("magic", S(b, MULTIPLY, power, s_real(b, 0x1p13f)));
    struct scalar *rounded = s_named("rounded", S(b, SELECT, S(b, LESS, size, s_real(b, overflow)),
                                                  S(b, SUBTRACT, S(b, ADD, size, magic), magic),
                                                  S(b, MULTIPLY, size, s_real(b, INFINITY))));
    struct scalar *sign = s_named("sign", S(b, XOR, S(b, AS_BITS, x[0]), S(b, AS_BITS, size)));
    return S(b, AS_FLOAT, S(b, XOR, S(b, AS_BITS, rounded), sign));
}

const struct routine float16_routine = {
    .name = "to_float16",
    .doc = "The nearest float16. Adding `magic` pushes out the bits that it lacks.",
    .result = SCALAR_FLOAT,
    .params = {{"x", SCALAR_FLOAT}},
    .build = build_float16};
