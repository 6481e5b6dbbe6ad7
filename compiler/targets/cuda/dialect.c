/* Loops as CUDA kernels. Each thread takes a few neighbouring columns of a row. A sum along the row
 * ends a stage: a pass over those columns, whose values wait in registers for later stages. */
#include "targets/c/scalars.h"
#include "targets/cuda/cuda.h"

static const char *const memory_types[] = {"float", "uint32_t", "__nv_bfloat16", "__half"};

struct timing {
    bool varies;        /* along the row */
    size_t stage, last; /* that works it out, and that uses it last */
};

struct kernel_printer {
    struct body_printer body;
    const struct loop *loop;
    struct timing *timings; /* by id */
    size_t last_stage;
    const char *names[GINC_MAX_LOOP_ARGS];
    struct text sums, statements, stores, closing;
};

static bool varies_along_row(enum access access) {
    return access != ACCESS_SINGLE && access != ACCESS_BY_ROW;
}

static void use_in_stage(struct timing *timing, size_t stage) {
    timing->stage = timing->varies && stage < timing->stage ? stage : timing->stage;
    timing->last = stage > timing->last ? stage : timing->last;
}

/* What holds for a whole row comes as early as it can. The rest comes as late, to save registers.
 */
static void time_scalars(struct kernel_printer *printer) {
    const struct loop *loop = printer->loop;
    struct scalar *const *scalars = loop->body.scalars.items;
    size_t count = loop->body.scalars.count;
    struct timing *timings = printer->timings =
        NEW_ARRAY(printer->body.arena, struct timing, count);
    for (size_t id = 0; id < count; id++) {
        const struct scalar *scalar = scalars[id];
        struct timing *own = &timings[id];
        own->varies = scalar->primitive == PRIM_COLUMN ||
                      (scalar->primitive == PRIM_ARGUMENT &&
                       varies_along_row(loop->args.items[scalar->bits].access));
        for (size_t i = 0; i < MAX_SCALAR_INPUTS && scalar->in[i]; i++) {
            struct timing x = timings[scalar->in[i]->id];
            own->varies |= x.varies;
            own->stage = x.stage > own->stage ? x.stage : own->stage;
        }
        if (scalar->primitive == PRIM_ROW_SUM)
            *own = (struct timing){.stage = own->stage + 1};
        printer->last_stage = own->stage > printer->last_stage ? own->stage : printer->last_stage;
    }
    for (size_t id = 0; id < count; id++)
        timings[id].stage = timings[id].varies ? printer->last_stage : timings[id].stage;
    for (size_t i = 0; i < loop->args.count; i++)
        if (loop->args.items[i].stored)
            use_in_stage(&timings[loop->args.items[i].stored->id], printer->last_stage);
    for (size_t id = count; id--;)
        for (size_t i = 0; i < MAX_SCALAR_INPUTS && scalars[id]->in[i]; i++)
            use_in_stage(&timings[scalars[id]->in[i]->id],
                         timings[id].stage - (scalars[id]->primitive == PRIM_ROW_SUM));
}

static const char *row_pointer(struct arena *arena, const struct loop_arg *arg, size_t index) {
    bool is_by_row = arg->access == ACCESS_EACH || arg->access == ACCESS_BY_ROW;
    return arena_printf(arena, "ginc_row<%s>(launch, %zu, %s)", memory_types[arg->dtype], index,
                        is_by_row ? "r" : "0");
}

/* What varies along a row moves between memory and registers in one piece. */
static void print_argument(struct kernel_printer *printer, size_t index, bool is_tiled) {
    struct arena *arena = printer->body.arena;
    const struct loop_arg *arg = &printer->loop->args.items[index];
    const char *name = printer->names[index], *shape = shape_text(arena, arg->shape);
    const char *pointer = row_pointer(arena, arg, index);
    if (arg->access == ACCESS_COLUMN_SUMS) {
        text_printf(&printer->sums, "    float %s[WIDTH] = {};\n", name);
        text_printf(&printer->closing, "    ginc_store_sums<LANES>(launch, %zu, %s);\n", index,
                    name);
        return;
    }
    if (!varies_along_row(arg->access))
        return;
    if (arg->loaded)
        text_printf(&printer->statements,
                    "        auto %s = ginc_load<WIDTH>(%s + left); /* %s */\n", name, pointer,
                    shape);
    else
        text_printf(&printer->statements, "        ginc_piece<%s, WIDTH> %s; /* %s */\n",
                    memory_types[arg->dtype], name, shape);
    if (arg->stored)
        text_printf(&printer->stores, "        %sginc_store(%s + left, %s);\n",
                    is_tiled ? "if (is_inside)\n            " : "", pointer, name);
}

/* One that a later stage uses is kept in an array. */
static void print_in_stage(struct kernel_printer *printer, const struct scalar *scalar) {
    struct body_printer *body = &printer->body;
    struct timing timing = printer->timings[scalar->id];
    struct term *term = &body->terms[scalar->id];
    const char *name = scalar->name ? scalar->name : "t";
    bool is_kept = timing.varies && timing.last > timing.stage;
    if (scalar->primitive == PRIM_ARGUMENT) {
        const struct loop_arg *arg = &printer->loop->args.items[scalar->bits];
        *term = (struct term){
            timing.varies
                ? arena_printf(body->arena, "%s.at[i]", printer->names[scalar->bits])
                : arena_printf(body->arena, "*%s", row_pointer(body->arena, arg, scalar->bits)),
            .level = level_of(arg->access)};
        name = loaded_name(body->arena, scalar, arg);
        if (!is_kept)
            declare_scalar(body, scalar, name);
    } else if (is_kept) {
        *term = operation_term(body, scalar);
    } else {
        print_scalar(body, scalar);
    }
    if (!is_kept)
        return;
    name = namer_take(&body->namer, name);
    text_printf(&body->statements[EACH_ROW], "        %s %s[WIDTH];\n",
                scalar_type_name(scalar->type), name);
    text_printf(&body->statements[EACH_COLUMN], "            %s[i] = %s;\n", name, term->text);
    *term = (struct term){arena_printf(body->arena, "%s[i]", name), .level = EACH_COLUMN};
}

static void print_row_sum(struct kernel_printer *printer, const struct scalar *sum,
                          struct text *after) {
    struct body_printer *body = &printer->body;
    const char *name = namer_take(&body->namer, "row_sum");
    text_printf(&body->statements[EACH_ROW], "        float %s = 0;\n", name);
    text_printf(&body->statements[EACH_COLUMN], "            %s += %s;\n", name,
                body->terms[sum->in[0]->id].text);
    text_printf(after, "        %s = ginc_row_sum<LANES>(is_inside ? %s : 0);\n", name, name);
    body->terms[sum->id] = (struct term){name, .level = EACH_ROW};
}

static void print_results(struct kernel_printer *printer) {
    for (size_t i = 0; i < printer->loop->args.count; i++) {
        const struct loop_arg *arg = &printer->loop->args.items[i];
        if (arg->stored)
            text_printf(&printer->body.statements[EACH_COLUMN],
                        arg->access == ACCESS_COLUMN_SUMS
                            ? "            %s[i] += is_inside ? %s : 0;\n"
                            : "            %s.at[i] = %s;\n",
                        printer->names[i], printer->body.terms[arg->stored->id].text);
    }
}

static void print_stage(struct kernel_printer *printer, size_t stage) {
    struct text *statements = printer->body.statements, after = {.arena = printer->body.arena};
    statements[EACH_ROW] = statements[EACH_COLUMN] = after;
    for (size_t id = 0; id < printer->loop->body.scalars.count; id++) {
        const struct scalar *scalar = printer->loop->body.scalars.items[id];
        if (scalar->primitive == PRIM_ROW_SUM && printer->timings[id].stage == stage + 1)
            print_row_sum(printer, scalar, &after);
        else if (scalar->primitive != PRIM_ROW_SUM && printer->timings[id].stage == stage)
            print_in_stage(printer, scalar);
    }
    if (stage == printer->last_stage)
        print_results(printer);
    add_template(&printer->statements, "gpu_stage.c.in",
                 (const char *[]){"each_row", text_string(&statements[EACH_ROW]), "each_column",
                                  text_string(&statements[EACH_COLUMN]), NULL});
    text_add(&printer->statements, text_string(&after));
}

static void print_kernel(struct text *out, const struct loop *loop, const char *name,
                         const struct namer *globals) {
    struct arena *arena = out->arena;
    struct text empty = {.arena = arena};
    struct kernel_printer printer = {.body = body_printer_create(arena, &loop->body, globals),
                                     .loop = loop,
                                     .sums = empty,
                                     .statements = empty,
                                     .stores = empty,
                                     .closing = empty};
    namer_reserve(&printer.body.namer, "batch c is_inside left own_left own_row r top ");
    struct ginc_gpu_tiling tiling = tile_loop(loop);
    for (size_t i = 0; i < loop->args.count; i++) {
        printer.names[i] = name_argument(&printer.body, &loop->args.items[i]);
        print_argument(&printer, i, tiling.lanes);
    }
    time_scalars(&printer);
    for (size_t stage = 0; stage <= printer.last_stage; stage++)
        print_stage(&printer, stage);
    text_add(&printer.statements, text_string(&printer.stores));

    const char *form = tiling.lanes       ? "gpu_row_loop.c.in"
                       : loop->is_batched ? "gpu_batched_loop.c.in"
                                          : "gpu_loop.c.in";
    // clang-format off
    add_template(out, form, (const char *[]){
        "comment", loop_comment(arena, loop),
        "name", name,
        "cols", arena_printf(arena, "%zu", loop->cols),
        "width", arena_printf(arena, "%zu", thread_width(loop)),
        "lanes", arena_printf(arena, "%u", tiling.lanes),
        "rows", arena_printf(arena, "%u", tiling.rows),
        "once", text_string(&printer.body.statements[ONCE]),
        "sums", text_string(&printer.sums),
        "statements", printer.statements.data,
        "closing", text_string(&printer.closing),
        NULL});
    // clang-format on
}

static void export_loop(struct text *out, const struct loop *loop, const char *name) {
    struct ginc_gpu_tiling tiling = tile_loop(loop);
    text_printf(out, "extern \"C\" const ginc_gpu_loop %s[] = {\n    {", name);
    if (loop->is_batched)
        text_printf(out, ".width = %zu, .batch_kernel = loops::%s", thread_width(loop), name);
    else
        text_printf(out, ".kernel = loops::%s, .width = %zu", name, thread_width(loop));
    if (tiling.lanes)
        text_printf(out, ",\n     .tiling = {.cols = %u, .lanes = %u, .rows = %u%s}", tiling.cols,
                    tiling.lanes, tiling.rows,
                    tiling.has_column_sums ? ", .has_column_sums = true" : "");
    if (shape_argument(loop))
        text_printf(out, ",\n     .shape_arg = %zu", shape_argument(loop));
    text_add(out, "}};\n");
}

const struct c_dialect cuda_c = {
    .opening = "#include <ginc/gpu.h>\n\n#ifndef __cplusplus",
    .closing = "\n#endif\n",
    .code_template = "gpu_loops.c.in",
    .loop_type = "extern const struct ginc_gpu_loop",
    .loop_suffix = "[]",
    .reserved_words = "and catch class delete first friend i launch loops new not operator or "
                      "private public template this throw try using virtual xor ",
    .print_loop = print_kernel,
    .export_loop = export_loop,
};
