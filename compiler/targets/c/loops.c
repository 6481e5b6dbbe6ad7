/* Loops and routines as C or CUDA. A scalar with a name, or with several uses, gets a line of its
 * own, in the outermost loop where it can stand. The rest are written where they are used. */
#include "targets/c/text.h"

#include <math.h>
#include <string.h>

enum level { ONCE, EACH_ROW, EACH_COLUMN, LEVELS };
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

struct term {
    const char *text;
    bool needs_brackets;
    enum level level;
};

struct body_printer {
    struct arena *arena;
    struct namer namer;
    struct term *terms; /* by id */
    struct text statements[LEVELS];
};

static struct body_printer body_printer_create(struct arena *arena, const struct body *body,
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

static struct term operation_term(const struct body_printer *printer, const struct scalar *scalar) {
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

static void declare(struct body_printer *printer, const struct scalar *scalar, const char *name) {
    struct term *term = &printer->terms[scalar->id];
    struct text *out = &printer->statements[term->level];
    name = namer_take(&printer->namer, name);
    text_repeat(out, ' ', 4 * ((size_t)term->level + 1));
    text_printf(out, "const %s %s = %s;\n", type_names[scalar->type], name, term->text);
    *term = (struct term){name, .level = term->level};
}

static void print_scalar(struct body_printer *printer, const struct scalar *scalar) {
    struct term *term = &printer->terms[scalar->id];
    if (scalar->primitive == PRIM_CONSTANT) {
        *term = constant_term(printer->arena, scalar);
        return;
    }
    *term = operation_term(printer, scalar);
    if (scalar->name || scalar->uses > 1 || strlen(term->text) > LONGEST_EXPRESSION)
        declare(printer, scalar, scalar->name ? scalar->name : "t");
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

const char *element_text(struct arena *arena, const char *name, enum access access) {
    static const char *const indexes[] = {[ACCESS_SINGLE] = "0",
                                          [ACCESS_BY_ROW] = "r",
                                          [ACCESS_BY_COLUMN] = "c",
                                          [ACCESS_EACH] = "r * COLS + c"};
    return arena_printf(arena, "%s[%s]", name, indexes[access]);
}

static enum level level_of(enum access access) {
    return access == ACCESS_SINGLE ? ONCE : access == ACCESS_BY_ROW ? EACH_ROW : EACH_COLUMN;
}

static const char *loop_comment(struct arena *arena, const struct loop *loop) {
    struct text comment = {.arena = arena}, wrapped = {.arena = arena};
    add_comment_text(&comment, loop->scope, strlen(loop->scope));
    if (loop->users > 1)
        text_printf(&comment, ", and %zu more like it", loop->users - 1);
    text_printf(&comment, ": %s.", loop->steps);
    const char *place = place_text(arena, loop->span);
    if (place) {
        const struct source *source = loop->span.source;
        const char *line = source->text + source->line_starts.items[span_line(loop->span) - 1];
        line += strspn(line, " \t");
        size_t length = strcspn(line, "\n");
        text_add(&comment, " From ");
        add_comment_text(&comment, place, strlen(place));
        text_add(&comment, ": ");
        add_comment_text(&comment, line, length < 80 ? length : 80);
    }
    text_add(&wrapped, "/* ");
    text_add_wrapped(&wrapped, comment.data, " * ");
    return wrapped.data + strlen("/* ");
}

static const char *c_argument(struct loop_arguments *out, const struct loop_arg *arg, size_t index,
                              const char *name) {
    struct arena *arena = out->pointers.arena;
    text_printf(&out->pointers, "    %s%s *%s = args[%zu]; /* %s */\n", arg->stored ? "" : "const ",
                type_names[arg->type], name, index, shape_text(arena, arg->shape));
    return element_text(arena, name, arg->access);
}

const struct c_dialect plain_c = {
    .opening = "#include <ginc/program.h>",
    .closing = "",
    .code_template = "cpu_loops.c.in",
    .loop_template = "loop.c.in",
    .loop_type = "static ginc_loop",
    .loop_suffix = "",
    .reserved_words = "",
    .argument = c_argument,
};

void print_loop(struct text *out, const struct c_dialect *dialect, const struct loop *loop,
                const char *name, const struct namer *globals) {
    struct arena *arena = out->arena;
    struct body_printer printer = body_printer_create(arena, &loop->body, globals);
    namer_reserve(&printer.namer, "args block r c bottom left right ");

    struct text empty = {.arena = arena};
    struct loop_arguments args = {.pointers = empty, .loads = empty, .stores = empty};
    struct term elements[GINC_MAX_LOOP_ARGS];
    for (size_t i = 0; i < loop->args.count; i++) {
        const struct loop_arg *arg = &loop->args.items[i];
        const char *arg_name =
            namer_take(&printer.namer, is_name_taken(globals, arg->name)
                                           ? arena_printf(arena, "%s_out", arg->name)
                                           : arg->name);
        elements[i] = (struct term){dialect->argument(&args, arg, i, arg_name),
                                    .level = level_of(arg->access)};
    }
    if (!loop->takes_whole_rows && !dialect->thread_width)
        text_add(&args.pointers, "    const size_t left = block->left, right = block->right;\n");

    for (size_t id = 0; id < loop->body.scalars.count; id++) {
        const struct scalar *scalar = loop->body.scalars.items[id];
        if (scalar->primitive != PRIM_ARGUMENT) {
            print_scalar(&printer, scalar);
            continue;
        }
        /* Loads stand alone: under a condition or after a store, they would not vectorise. */
        printer.terms[id] = elements[scalar->bits];
        declare(&printer, scalar,
                scalar->name ? scalar->name
                             : arena_printf(arena, "%s_in", loop->args.items[scalar->bits].name));
    }
    for (size_t i = 0; i < loop->args.count; i++)
        if (loop->args.items[i].stored)
            text_printf(&printer.statements[EACH_COLUMN], "            %s = %s;\n",
                        elements[i].text, printer.terms[loop->args.items[i].stored->id].text);

    // clang-format off
    add_template(out, dialect->loop_template, (const char *[]){
        "comment", loop_comment(arena, loop),
        "name", name,
        "cols", arena_printf(arena, "%zu", loop->cols),
        "width", arena_printf(arena, "%zu", dialect->thread_width ? dialect->thread_width(loop) : 0),
        "args", text_string(&args.pointers),
        "loads", text_string(&args.loads),
        "stores", text_string(&args.stores),
        "once", text_string(&printer.statements[ONCE]),
        "each_row", text_string(&printer.statements[EACH_ROW]),
        "left", loop->takes_whole_rows ? "0" : "left",
        "right", loop->takes_whole_rows ? "COLS" : "right",
        "each_column", printer.statements[EACH_COLUMN].data,
        NULL});
    // clang-format on
}
