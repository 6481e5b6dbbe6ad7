#include "scalar/scalar.h"

static struct scalar *add(struct body *b, struct scalar scalar) {
    return arena_copy(b->arena, &scalar, sizeof scalar);
}

struct scalar *s_real(struct body *b, float real) {
    return add(b, (struct scalar){PRIM_CONSTANT, SCALAR_FLOAT, .real = real});
}

struct scalar *s_bits(struct body *b, uint32_t bits) {
    return add(b, (struct scalar){PRIM_CONSTANT, SCALAR_BITS, .bits = bits});
}

struct scalar *s_argument(struct body *b, size_t index, enum scalar_type type, const char *name) {
    return add(b, (struct scalar){PRIM_ARGUMENT, type, .bits = (uint32_t)index, .name = name});
}

struct scalar *s_named(const char *name, struct scalar *scalar) {
    scalar->name = name;
    return scalar;
}

struct scalar *s_shared(struct body *b, struct scalar *scalar) {
    for (size_t i = 0; i < b->shared.count; i++) {
        struct scalar *known = b->shared.items[i];
        if (known->primitive == scalar->primitive && known->type == scalar->type &&
            known->bits == scalar->bits && known->callee == scalar->callee &&
            known->in[0] == scalar->in[0] && known->in[1] == scalar->in[1] &&
            known->in[2] == scalar->in[2])
            return known;
    }
    PUSH(b->arena, b->shared, scalar);
    return scalar;
}

static enum scalar_type type_of(enum primitive primitive, struct scalar *const *in) {
    switch (primitive) {
    case PRIM_ROW:
    case PRIM_COLUMN:
    case PRIM_AS_BITS:
        return SCALAR_BITS;
    case PRIM_TO_FLOAT:
    case PRIM_AS_FLOAT:
        return SCALAR_FLOAT;
    case PRIM_LESS:
    case PRIM_EQUAL:
        return SCALAR_BOOL;
    default:
        return in[primitive == PRIM_SELECT]->type;
    }
}

struct scalar *s_apply(struct body *b, enum primitive primitive, struct scalar *const *in) {
    return add(b, (struct scalar){primitive, type_of(primitive, in), .in = {in[0], in[1], in[2]}});
}

struct scalar *s_invoke(struct body *b, const struct routine *routine, struct scalar *const *in) {
    return add(b, (struct scalar){.primitive = PRIM_CALL,
                                  .type = routine->result,
                                  .in = {in[0], in[1], in[2]},
                                  .callee = routine});
}

static void visit(struct body *b, struct scalar *scalar) {
    if (scalar->uses++)
        return;
    for (size_t i = 0; i < MAX_SCALAR_INPUTS && scalar->in[i]; i++)
        visit(b, scalar->in[i]);
    scalar->id = b->scalars.count;
    PUSH(b->arena, b->scalars, scalar);
}

void order_body(struct body *b, struct scalar *const *results, size_t count) {
    for (size_t i = 0; i < count; i++)
        visit(b, results[i]);
}

struct scalar *expand_routine(struct body *b, const struct routine *routine) {
    struct scalar *params[MAX_SCALAR_INPUTS] = {0};
    for (size_t i = 0; i < MAX_SCALAR_INPUTS && routine->params[i].name; i++)
        params[i] = s_argument(b, i, routine->params[i].type, routine->params[i].name);
    struct scalar *result = routine->build(b, params);
    order_body(b, &result, 1);
    return result;
}
