#include "targets/c/scalars.h"

#include <math.h>
#include <string.h>

enum { LONGEST_EXPRESSION = 56 };

static const char *const type_names[] = {
    [SCALAR_FLOAT] = "float", [SCALAR_BITS] = "uint32_t", [SCALAR_BOOL] = "bool"};

/* The inputs of an operator go in brackets if they are operations themselves. */
static const struct {
    const char *before, *between[2], *after;
    bool is_operator;
} spellings[] = {
    [PRIM_ROW] = {"(uint32_t)r", .after = ""},
    [PRIM_COLUMN] = {"(uint32_t)c", .after = ""},
    [PRIM_CALL] = {"(", {", ", ", "}, .after = ")"},
    [PRIM_ADD] = {"", {" + "}, .after = "", .is_operator = true},
    [PRIM_SUBTRACT] = {"", {" - "}, .after = "", .is_operator = true},
    [PRIM_MULTIPLY] = {"", {" * "}, .after = "", .is_operator = true},
    [PRIM_DIVIDE] = {"", {" / "}, .after = "", .is_operator = true},
    [PRIM_NEGATE] = {"-", {0}, .after = "", .is_operator = true},
    [PRIM_FMA] = {"fmaf(", {", ", ", "}, .after = ")"},
    [PRIM_SQRT] = {"sqrtf(", .after = ")"},
    [PRIM_ABS] = {"fabsf(", .after = ")"},
    [PRIM_LESS] = {"", {" < "}, .after = "", .is_operator = true},
    [PRIM_EQUAL] = {"", {" == "}, .after = "", .is_operator = true},
    [PRIM_SELECT] = {"", {" ? ", " : "}, .after = "", .is_operator = true},
    [PRIM_XOR] = {"", {" ^ "}, .after = "", .is_operator = true},
    [PRIM_SHIFT_LEFT] = {"", {" << "}, .after = "", .is_operator = true},
    [PRIM_SHIFT_RIGHT] = {"", {" >> "}, .after = "", .is_operator = true},
    [PRIM_TO_FLOAT] = {"(float)(int32_t)", {0}, .after = "", .is_operator = true},
    [PRIM_AS_BITS] = {"as_bits(", .after = ")"},
    [PRIM_AS_FLOAT] = {"as_float(", .after = ")"},
};

const char *scalar_type_name(enum scalar_type type) {
    return type_names[type];
}

struct body_printer body_printer_create(struct arena *arena, const struct body *body,
                                        const struct namer *outer) {
    struct text empty = {.arena = arena};
    return (struct body_printer){.arena = arena,
                                 .namer = namer_create(arena, outer),
                                 .terms = NEW_ARRAY(arena, struct term, body->scalars.count),
                                 .statements = {empty, empty, empty}};
}

static struct term constant_term(struct arena *arena, const struct scalar *scalar) {
    struct text out = {.arena = arena};
    if (scalar->type == SCALAR_BITS) {
        text_printf(&out, scalar->bits > 0xFFFF ? "0x%Xu" : "%uu", scalar->bits);
    } else if (isinf(scalar->real)) {
        text_add(&out, scalar->real < 0 ? "-INFINITY" : "INFINITY");
    } else {
        text_add_real(&out, scalar->real, true);
        text_add(&out, "f");
    }
    return (struct term){.text = out.data};
}

struct term operation_term(const struct body_printer *printer, const struct scalar *scalar) {
    struct text out = {.arena = printer->arena};
    enum primitive primitive = scalar->primitive;
    struct term term = {.needs_brackets = spellings[primitive].is_operator};
    term.level = primitive == PRIM_COLUMN ? EACH_COLUMN : primitive == PRIM_ROW ? EACH_ROW : ONCE;
    text_printf(&out, "%s%s", scalar->callee ? scalar->callee->name : "",
                spellings[primitive].before);
    for (size_t i = 0; i < MAX_SCALAR_INPUTS && scalar->in[i]; i++) {
        struct term x = printer->terms[scalar->in[i]->id];
        bool is_condition = primitive == PRIM_SELECT && i == 0;
        bool has_brackets = term.needs_brackets && x.needs_brackets && !is_condition;
        text_printf(&out, has_brackets ? "%s(%s)" : "%s%s",
                    i ? spellings[primitive].between[i - 1] : "", x.text);
        term.level = x.level > term.level ? x.level : term.level;
    }
    text_add(&out, spellings[primitive].after);
    term.text = out.data;
    return term;
}

void declare_scalar(struct body_printer *printer, const struct scalar *scalar, const char *name) {
    struct term *term = &printer->terms[scalar->id];
    struct text *out = &printer->statements[term->level];
    name = namer_take(&printer->namer, name);
    text_repeat(out, ' ', 4 * ((size_t)term->level + 1));
    text_printf(out, "const %s %s = %s;\n", type_names[scalar->type], name, term->text);
    *term = (struct term){name, .level = term->level};
}

void print_scalar(struct body_printer *printer, const struct scalar *scalar) {
    struct term *term = &printer->terms[scalar->id];
    if (scalar->primitive == PRIM_CONSTANT) {
        *term = constant_term(printer->arena, scalar);
        return;
    }
    *term = operation_term(printer, scalar);
    if (scalar->name || scalar->uses > 1 || strlen(term->text) > LONGEST_EXPRESSION)
        declare_scalar(printer, scalar, scalar->name ? scalar->name : "t");
}

static void print_routines_of(struct text *out, const struct body *body, struct namer *namer);

static void print_routine(struct text *out, const struct routine *routine, struct namer *namer) {
    struct arena *arena = out->arena;
    namer_take(namer, routine->name);
    struct body body = {.arena = arena};
    const struct scalar *result = expand_routine(&body, routine);
    print_routines_of(out, &body, namer);

    struct body_printer printer = body_printer_create(arena, &body, namer);
    struct text params = {.arena = arena};
    for (size_t i = 0; i < MAX_SCALAR_INPUTS && routine->params[i].name; i++)
        text_printf(&params, "%s%s %s", i ? ", " : "", type_names[routine->params[i].type],
                    namer_take(&printer.namer, routine->params[i].name));
    for (size_t id = 0; id < body.scalars.count; id++) {
        const struct scalar *scalar = body.scalars.items[id];
        if (scalar->primitive == PRIM_ARGUMENT)
            printer.terms[id].text = scalar->name;
        else if (scalar == result)
            printer.terms[id] = operation_term(&printer, scalar);
        else
            print_scalar(&printer, scalar);
    }
    add_template(out, "routine.c.in",
                 (const char *[]){"doc", routine->doc, "type", type_names[routine->result], "name",
                                  routine->name, "params", params.data, "statements",
                                  text_string(&printer.statements[ONCE]), "result",
                                  printer.terms[result->id].text, NULL});
}

static void print_routines_of(struct text *out, const struct body *body, struct namer *namer) {
    for (size_t id = 0; id < body->scalars.count; id++) {
        const struct routine *callee = body->scalars.items[id]->callee;
        if (callee && !map_get(&namer->taken, callee->name))
            print_routine(out, callee, namer);
    }
}

void print_routines(struct text *out, const struct loop_program *program, struct namer *namer) {
    for (size_t i = 0; i < program->loops.count; i++)
        print_routines_of(out, &program->loops.items[i]->body, namer);
}
