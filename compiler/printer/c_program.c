/* The C file as a whole. */
#include "config/object.h"
#include "driver/build_config.h"
#include "printer/c_text.h"
#include "printer/printer.h"

static const char *print_loops(const struct loop_program *program, struct c_names *names,
                               const struct namer *routines) {
    struct text out = {.arena = names->loops.arena};
    for (size_t i = 0; i < program->loops.count; i++) {
        const struct loop *loop = program->loops.items[i];
        const char *name = namer_take(&names->globals, loop->name);
        *map_slot_bytes(&names->loops, &loop, sizeof(void *)) = (void *)name;
        print_loop(&out, loop, name, routines);
    }
    return text_string(&out);
}

static const char *print_tensor_names(const struct loop_program *program, struct c_names *names) {
    struct text out = {.arena = names->loops.arena};
    names->tensors[0] = "no_tensor";
    for (size_t id = 1; id < program->tensors.count; id++) {
        names->tensors[id] = namer_take(&names->globals, program->tensors.items[id].name);
        text_printf(&out, "    %s,\n", names->tensors[id]);
    }
    return text_string(&out);
}

const char *program_summary(struct arena *arena, const struct experiment *experiment) {
    return arena_printf(arena, "%s for %s",
                        arg_object(experiment->train, "model")->configurable->name,
                        arg_object(experiment->train, "task")->configurable->name);
}

void print_c(struct text *out, const struct printed_program *program) {
    struct arena *arena = out->arena;
    struct namer routine_names = namer_create(arena, NULL);
    struct c_names names = {namer_create(arena, &routine_names),
                            NEW_ARRAY(arena, const char *, program->loops->tensors.count),
                            {.arena = arena}};
    struct text routines = {.arena = arena};
    print_routines(&routines, program->loops, &routine_names);
    const char *loops = print_loops(program->loops, &names, &routine_names);
    const char *tensor_names = print_tensor_names(program->loops, &names);
    struct c_data data = print_c_data(program, &names);
    // clang-format off
    add_template(out, "program.c.in", (const char *[]){
        "version", GINC_VERSION,
        "summary", program_summary(arena, program->experiment),
        "routines", text_string(&routines),
        "loops", loops,
        "tensor_names", tensor_names,
        "tables", data.tables,
        "members", data.members,
        "long_texts", data.long_texts,
        NULL});
    // clang-format on
}
