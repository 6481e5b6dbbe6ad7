/* scalar.h: the arithmetic of one element, as typed primitives in order of use. Each primitive is
 * exact or correctly rounded, so every printer and every machine gets the same bits. */
#pragma once

#include "support/arena.h"

#include <stdbool.h>
#include <stdint.h>

enum scalar_type { SCALAR_FLOAT, SCALAR_BITS, SCALAR_BOOL }; /* bits: unsigned, modulo 2^32 */

enum primitive {
    PRIM_CONSTANT,
    PRIM_ARGUMENT, /* of a routine; in a loop, the element of one of its tensors */
    PRIM_ROW,
    PRIM_COLUMN,
    PRIM_CALL,
    PRIM_ADD,
    PRIM_SUBTRACT,
    PRIM_MULTIPLY,
    PRIM_DIVIDE,
    PRIM_NEGATE,
    PRIM_FMA,
    PRIM_SQRT,
    PRIM_ABS,
    PRIM_LESS,
    PRIM_EQUAL,
    PRIM_SELECT,
    PRIM_XOR,
    PRIM_SHIFT_LEFT,
    PRIM_SHIFT_RIGHT,
    PRIM_TO_FLOAT, /* bits, read as a signed integer */
    PRIM_AS_BITS,  /* these two keep the bit pattern */
    PRIM_AS_FLOAT,
    PRIM_ROW_SUM, /* over the loop's columns; only on a GPU, whose order of adding it has */
};

enum { MAX_SCALAR_INPUTS = 3 };

struct scalar {
    enum primitive primitive;
    enum scalar_type type;
    struct scalar *in[MAX_SCALAR_INPUTS];
    union {
        float real;
        uint32_t bits; /* also an argument's index */
    };
    const struct routine *callee;
    const char *name; /* a hint for readers; may be null */
    size_t id, uses;
};

struct body {
    struct arena *arena;
    LIST(struct scalar *) scalars;
    LIST(struct scalar *) shared; /* see s_shared */
};

/* A named function of scalars, such as exp. Printers emit each one that is used, once. */
struct routine {
    const char *name, *doc;
    enum scalar_type result;
    struct {
        const char *name; /* null past the last */
        enum scalar_type type;
    } params[MAX_SCALAR_INPUTS];
    struct scalar *(*build)(struct body *b, struct scalar *const *x);
};

/* Fills an empty body, and returns the result. */
struct scalar *expand_routine(struct body *b, const struct routine *routine);

struct scalar *s_real(struct body *b, float real);
struct scalar *s_bits(struct body *b, uint32_t bits);
struct scalar *s_argument(struct body *b, size_t index, enum scalar_type type, const char *name);
struct scalar *s_named(const char *name, struct scalar *scalar);
/* An equal scalar that has passed through here before, or else this one. */
struct scalar *s_shared(struct body *b, struct scalar *scalar);

struct scalar *s_apply(struct body *b, enum primitive primitive, struct scalar *const *in);
struct scalar *s_invoke(struct body *b, const struct routine *routine, struct scalar *const *in);
#define SCALARS(...) ((struct scalar *[MAX_SCALAR_INPUTS]){__VA_ARGS__})
/* S(b, ADD, x, y) and CALL(b, exp_routine, x). */
#define S(b, primitive, ...) s_apply(b, PRIM_##primitive, SCALARS(__VA_ARGS__))
#define CALL(b, routine, ...) s_invoke(b, &(routine), SCALARS(__VA_ARGS__))

/* The scalars that `results` need, inputs first, in an order that does not depend on how the C
 * compiler of ginc itself evaluates arguments. Sets their `id` and `uses`. */
void order_body(struct body *b, struct scalar *const *results, size_t count);
