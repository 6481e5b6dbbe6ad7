/* The C file as a whole. */
#include "config/object.h"
#include "support/build_config.h"
#include "targets/c/text.h"
#include "targets/printer.h"

static void reserve_cuda_words(struct namer *namer) {
    static const char *const words[] = {
        "and",   "catch", "class", "delete",   "first",   "friend",  "i",      "launch",
        "loops", "new",   "not",   "operator", "or",      "private", "public", "template",
        "this",  "throw", "try",   "using",    "virtual", "xor"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        namer_take(namer, words[i]);
}

/* The routines and the loops. */
static const char *print_code(const struct loop_program *program, struct c_names *names,
                              struct namer *routine_names, bool is_cuda) {
    struct text out = {.arena = names->loops.arena};
    struct text routines = out, loops = out, definitions = out, declarations = out;
    if (is_cuda)
        reserve_cuda_words(routine_names);
    print_routines(&routines, program, routine_names);
    for (size_t i = 0; i < program->loops.count; i++) {
        const struct loop *loop = program->loops.items[i];
        const char *name = namer_take(&names->globals, loop->name);
        *map_slot_bytes(&names->loops, &loop, sizeof(void *)) = (void *)name;
        print_loop(&loops, loop, name, routine_names, is_cuda);
        text_printf(&definitions, "extern \"C\" const ginc_gpu_loop %s[] = {{loops::%s, %zu}};\n",
                    name, name, thread_width(loop));
        text_printf(&declarations, "extern const struct ginc_gpu_loop %s[];\n", name);
    }
    add_template(&out, is_cuda ? "gpu_loops.c.in" : "cpu_loops.c.in",
                 (const char *[]){"routines", text_string(&routines), "loops", text_string(&loops),
                                  "definitions", text_string(&definitions), "declarations",
                                  text_string(&declarations), NULL});
    return out.data;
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
    bool is_cuda = program->experiment->settings.num_gpus;
    const char *code = print_code(program->loops, &names, &routine_names, is_cuda);
    const char *tensor_names = print_tensor_names(program->loops, &names);
    struct c_data data = print_c_data(program, &names);
    // clang-format off
    add_template(out, "program.c.in", (const char *[]){
        "version", GINC_VERSION,
        "summary", program_summary(arena, program->experiment),
        "code", code,
        "end", is_cuda ? "\n#endif\n" : "",
        "tensor_names", tensor_names,
        "tables", data.tables,
        "members", data.members,
        "long_texts", data.long_texts,
        NULL});
    // clang-format on
}
