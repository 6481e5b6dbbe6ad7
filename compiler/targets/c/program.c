/* The C file as a whole. A reader meets a summary and the contents, then the model, and only then
 * the loops and the tables. */
#include "support/build_config.h"
#include "targets/c/text.h"
#include "targets/printer.h"
#include "targets/target.h"

#include <string.h>

struct file {
    struct arena *arena;
    const struct printed_program *program;
    const struct c_dialect *dialect;
    struct c_names names;
    section_list sections;
};

/* A weight's name is its checkpoint's, less the prefixes that all of the encoder's share. */
static const char *wanted_name(const struct file *file, const struct ginc_tensor *tensor) {
    const char *const prefixes[] = {file->program->experiment->model.family->prefix, "encoder."};
    const char *name = tensor->name;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        name += starts_with(name, prefixes[i]) ? strlen(prefixes[i]) : 0;
    return tensor->place == GINC_INPUT ? arena_printf(file->arena, "input_%s", name) : name;
}

static void name_tensors(struct file *file) {
    const struct loop_program *loops = file->program->loops;
    file->names.tensors = NEW_ARRAY(file->arena, const char *, loops->tensors.count);
    file->names.tensors[0] = "no_tensor";
    for (size_t id = 1; id < loops->tensors.count; id++)
        file->names.tensors[id] =
            namer_take(&file->names.globals, wanted_name(file, &loops->tensors.items[id]));
}

/* Loops with the same steps are told apart by where they are first used. */
static const char *name_loop(struct namer *namer, const struct loop *loop) {
    struct arena *arena = namer->taken.arena;
    const char *name = loop->name;
    if (is_name_taken(namer, name) && loop->kernel)
        name = arena_printf(arena, "%s_after_%s", loop->name, loop->kernel);
    if (is_name_taken(namer, name))
        name = arena_printf(arena, "%s_for_%s", loop->name, loop->args.items->name);
    return namer_take(namer, name);
}

/* Returns the loops' code, and sets `*declaration`. */
static const char *print_code(struct file *file, const char *routines, const char **declaration) {
    const struct loop_program *program = file->program->loops;
    const struct c_dialect *dialect = file->dialect;
    struct text out = {.arena = file->arena}, loops = out, exports = out, declared = out;
    const char **names = NEW_ARRAY(file->arena, const char *, program->loops.count);
    for (size_t i = 0; i < program->loops.count; i++) {
        names[i] = name_loop(&file->names.globals, program->loops.items[i]);
        *map_slot_bytes(&file->names.loops, &program->loops.items[i], sizeof(void *)) =
            (void *)names[i];
        text_printf(&declared, "%s%s%s", i ? ", " : "", names[i], dialect->loop_suffix);
    }
    for (size_t i = 0; i < program->loops.count; i++) {
        dialect->print_loop(&loops, program->loops.items[i], names[i], &file->names.globals);
        if (dialect->export_loop)
            dialect->export_loop(&exports, program->loops.items[i], names[i]);
    }
    *declaration = wrapped_line(
        file->arena, arena_printf(file->arena, "%s %s;", dialect->loop_type, declared.data));
    add_template(&out, dialect->code_template,
                 (const char *[]){"routines", routines, "loops", text_string(&loops), "exports",
                                  text_string(&exports), NULL});
    return out.data;
}

static const char *print_declarations(const struct file *file, const char *loops,
                                      const char *operands) {
    struct text out = {.arena = file->arena}, tensors = out;
    for (size_t id = 0; id < file->program->loops->tensors.count; id++)
        text_printf(&tensors, "%s%s,", id ? " " : "    ", file->names.tensors[id]);
    add_template(&out, "declarations.c.in",
                 (const char *[]){"tensors", wrapped_line(file->arena, tensors.data), "operands",
                                  operands, "loops", loops, NULL});
    return out.data;
}

static void add_section(struct file *file, const char *name, const char *doc, const char *text) {
    PUSH(file->arena, file->sections, (struct section){.name = name, .doc = doc, .text = text});
}

static size_t count_lines(const char *text) {
    size_t count = 0;
    for (; (text = strchr(text, '\n')); text++)
        count++;
    return count;
}

static const char *banner(struct arena *arena, const struct section *section) {
    return arena_printf(arena, "\n/* ==== %s: %s ==== */\n", section->name, section->doc);
}

/* The contents give line numbers, which depend on how long the opening itself is. */
static const char *print_opening(const struct file *file, size_t own_lines) {
    struct arena *arena = file->arena;
    struct text out = {.arena = arena}, contents = out;
    size_t line = own_lines + 2; /* a blank line comes before each banner */
    for (size_t i = 0; i < file->sections.count; i++) {
        const struct section *section = &file->sections.items[i];
        text_printf(&contents, " * %6zu  %-13s %s\n", line, section->name, section->doc);
        if (i + 1 < file->sections.count)
            line += count_lines(banner(arena, section)) + count_lines(section->text);
    }
    // clang-format off
    add_template(&out, "opening.c.in", (const char *[]){
        "version", GINC_VERSION,
        "title", program_title(arena, file->program->experiment),
        "summary", program_summary(arena, file->program),
        "contents", contents.data,
        "includes", file->dialect->opening,
        NULL});
    // clang-format on
    return out.data;
}

void print_c(struct text *out, const struct printed_program *program) {
    struct arena *arena = out->arena;
    const struct c_dialect *dialect = program->experiment->target->dialect;
    struct namer routine_names = namer_create(arena, NULL);
    namer_reserve(&routine_names, dialect->reserved_words);
    struct text routines = {.arena = arena};
    print_routines(&routines, program->loops, &routine_names);

    struct file file = {
        .arena = arena,
        .program = program,
        .dialect = dialect,
        .names = {.globals = namer_create(arena, &routine_names), .loops = {.arena = arena}}};
    name_tensors(&file);
    const char *loop_declaration,
        *code = print_code(&file, text_string(&routines), &loop_declaration);
    struct c_data data = print_c_data(program, &file.names);
    struct text tables = {.arena = arena};
    add_template(&tables, "tables.c.in",
                 (const char *[]){"tables", data.tables, "members", data.members, NULL});

    add_section(&file, "declarations", "The names of the tensors, operands and loops",
                print_declarations(&file, loop_declaration, data.operands));
    for (size_t i = 0; i < data.entries.count; i++)
        PUSH(arena, file.sections, data.entries.items[i]);
    add_section(&file, "loops", "The fused elementwise arithmetic", code);
    add_section(&file, "tables", "Each tensor's shape and place, the settings, and main",
                tables.data);
    add_section(&file, "texts", "The gin config, config.json and the vocabulary", data.long_texts);

    text_add(out, print_opening(&file, count_lines(print_opening(&file, 0))));
    for (size_t i = 0; i < file.sections.count; i++) {
        text_add(out, banner(arena, &file.sections.items[i]));
        text_add(out, file.sections.items[i].text);
    }
    text_add(out, dialect->closing);
}
