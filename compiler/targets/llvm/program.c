/* The LLVM IR as a whole. It names no triple, so whatever reads it assumes its own. */
#include "support/build_config.h"
#include "targets/llvm/text.h"

static const char *target_attributes(struct arena *arena, const char *march) {
    if (!starts_with(march, "x86-64-"))
        return "";
    return arena_printf(arena, "\"target-cpu\"=\"%s\" %s", march,
                        equal(march, "x86-64-v4") ? "\"prefer-vector-width\"=\"512\" " : "");
}

void print_llvm(struct text *out, const struct printed_program *program, const char *compiler) {
    struct arena *arena = out->arena;
    struct llvm_names names = {namer_create(arena, NULL), {.arena = arena}};
    const char *functions = print_llvm_functions(program->loops, &names);
    // clang-format off
    add_template(out, "program.ll.in", (const char *[]){
        "version", GINC_VERSION,
        "summary", program_title(arena, program->experiment),
        "program_type",
        arena_printf(arena, "[1 x [%zu x i64]]", sizeof(struct ginc_program) / sizeof(uint64_t)),
        "target", target_attributes(arena, program->options.march),
        "functions", functions,
        "data", print_llvm_data(program, &names, compiler),
        NULL});
    // clang-format on
}
