#include "config/names.h"
#include "config/print.h"
#include "config/repr.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum { GIN_WIDTH = 80, CONTINUATION = 4 };

struct line {
    const struct param *param;
    struct argument argument;
};

struct section {
    const char *scope;
    const struct configurable *configurable;
    const char *sort_key;
    size_t order;
    LIST(struct line) lines;
};

struct printer {
    const struct config *config;
    struct arena *arena;
    struct text *out;
    bool show_provenance;
    LIST(struct section *) sections;
    struct map sections_by_key;
    LIST(struct statement) imports;
    struct map prefix_by_module, bound_names, selectors;
    struct repr_style style;
};

static void add_lower_case(struct text *out, const char *begin, const char *end) {
    while (begin < end)
        text_add_code_point(out, (uint32_t)utf8proc_tolower((int32_t)next_code_point(&begin)));
}

/* The name, then the scope's components from right to left. */
static const char *sort_key(struct arena *arena, const char *scope, const char *name) {
    struct text key = {.arena = arena};
    add_lower_case(&key, name, name + strlen(name));
    for (const char *end = scope + strlen(scope), *begin = end; begin > scope; end = --begin) {
        while (begin > scope && begin[-1] != '/')
            begin--;
        text_add(&key, " ");
        add_lower_case(&key, begin, end);
        if (begin == scope)
            break;
    }
    return key.data;
}

static struct section *section_for(struct printer *printer, const char *scope,
                                   const struct configurable *configurable) {
    const char *key = arena_printf(printer->arena, "%s %s", configurable->name, scope);
    void **slot = map_slot(&printer->sections_by_key, key);
    if (!*slot) {
        struct section section = {.scope = scope,
                                  .configurable = configurable,
                                  .sort_key = sort_key(printer->arena, scope, configurable->name),
                                  .order = printer->sections.count};
        *slot = arena_copy(printer->arena, &section, sizeof section);
        PUSH(printer->arena, printer->sections, *slot);
    }
    return *slot;
}

static int compare_sections(const void *left, const void *right) {
    const struct section *a = *(struct section *const *)left, *b = *(struct section *const *)right;
    int order = strcmp(a->sort_key, b->sort_key);
    return order ? order : (a->order > b->order) - (a->order < b->order);
}

static int compare_lines(const void *a, const void *b) {
    return strcmp(((const struct line *)a)->param->name, ((const struct line *)b)->param->name);
}

static int compare_imports(const void *left, const void *right) {
    const struct statement *a = left, *b = right;
    int order = strcmp(a->module, b->module);
    if (order || a->is_from != b->is_from)
        return order ? order : b->is_from - a->is_from;
    return strcmp(a->alias ? a->alias : "", b->alias ? b->alias : "");
}

/* One import for each module, each under a name of its own. */
static void add_import(struct printer *printer, struct statement import) {
    if (map_get(&printer->prefix_by_module, import.module))
        return;
    const char *wanted = import_bound_name(printer->arena, &import), *name = wanted;
    for (int i = 2; map_get(&printer->bound_names, name); i++)
        name = import.alias = arena_printf(printer->arena, "%s%d", wanted, i);
    *map_slot(&printer->bound_names, name) = printer;
    *map_slot(&printer->prefix_by_module, import.module) =
        (void *)(import.is_from || import.alias ? name : import.module);
    PUSH(printer->arena, printer->imports, import);
}

static void require_import(struct printer *printer, const struct configurable *configurable) {
    const char *module = map_get(&printer->config->module_by_name, configurable->name);
    module = module ? module : configurable_module(configurable);
    const char *prefix = "gin";
    if (!equal(module, "gin")) {
        add_import(printer, (struct statement){.module = module, .is_from = strchr(module, '.')});
        prefix = map_get(&printer->prefix_by_module, module);
    }
    *map_slot(&printer->selectors, configurable->name) =
        arena_printf(printer->arena, "%s.%s", prefix, configurable->name);
}

static void require_imports_of(struct printer *printer, const struct value *value) {
    if (value->kind == VALUE_REFERENCE)
        require_import(printer, value->reference->target);
    if (value_is_container(value))
        for (size_t i = 0; i < value->count; i++)
            require_imports_of(printer, value->items[i]);
}

static void choose_imports(struct printer *printer) {
    size_t count = printer->config->imports.count;
    struct statement *imports =
        arena_copy(printer->arena, printer->config->imports.items, count * sizeof *imports);
    qsort(imports, count, sizeof *imports, compare_imports);
    bool is_dynamic = false;
    for (size_t i = 0; i < count; i++)
        is_dynamic |= equal(imports[i].module, DYNAMIC_REGISTRATION);
    for (size_t i = 0; i < count; i++)
        if (!is_dynamic || !equal(import_bound_name(printer->arena, &imports[i]), "gin"))
            add_import(printer, imports[i]);
    if (!is_dynamic)
        return;
    printer->style.selectors = &printer->selectors;
    for (size_t i = 0; i < printer->sections.count; i++) {
        const struct section *section = printer->sections.items[i];
        require_import(printer, section->configurable);
        for (size_t j = 0; j < section->lines.count; j++)
            require_imports_of(printer, section->lines.items[j].argument.written);
    }
    if (printer->imports.items)
        qsort(printer->imports.items, printer->imports.count, sizeof *imports, compare_imports);
}

static void print_imports(struct printer *printer) {
    for (size_t i = 0; i < printer->imports.count; i++) {
        const struct statement *import = &printer->imports.items[i];
        const char *dot = strrchr(import->module, '.');
        if (import->is_from)
            text_printf(printer->out, "from %.*s import %s", (int)(dot - import->module),
                        import->module, dot + 1);
        else
            text_printf(printer->out, "import %s", import->module);
        if (import->alias)
            text_printf(printer->out, " as %s", import->alias);
        text_add(printer->out, i + 1 < printer->imports.count ? "\n" : "\n\n");
    }
}

static void print_provenance(struct printer *printer, const struct argument *argument) {
    if (argument->is_inferred) {
        text_add(printer->out, "# Inferred:\n");
    } else if (argument->binding && argument->binding->span.source->is_command_line) {
        text_add(printer->out, "# Set on the command line:\n");
    } else if (argument->binding) {
        struct span span = argument->binding->span;
        text_add(printer->out, "# Set in ");
        for (const char *c = span.source->name; *c; c++)
            text_add_bytes(printer->out, (unsigned char)*c < ' ' ? "?" : c, 1);
        text_printf(printer->out, ":%zu:\n", span_line(span));
    }
}

static void print_binding(struct printer *printer, const char *key,
                          const struct argument *argument) {
    struct text *out = printer->out, value = {.arena = printer->arena};
    if (printer->show_provenance)
        print_provenance(printer, argument);
    add_pretty(&value, argument->written, GIN_WIDTH - CONTINUATION, printer->style);
    size_t columns =
        count_code_points(key, strlen(key)) + count_code_points(value.data, value.length);
    if (columns <= GIN_WIDTH && !strchr(value.data, '\n')) {
        text_printf(out, "%s = %s\n", key, value.data);
        return;
    }
    text_printf(out, "%s = \\\n", key);
    for (const char *line = value.data; *line; line += *line == '\n') {
        size_t length = strcspn(line, "\n");
        text_repeat(out, ' ', CONTINUATION);
        text_add_bytes(out, line, length);
        text_add(out, "\n");
        line += length;
    }
}

static void print_heading(struct printer *printer, const char *title) {
    text_printf(printer->out, "# %s:\n# ", title);
    text_repeat(printer->out, '=', GIN_WIDTH - 2);
    text_add(printer->out, "\n");
}

static void print_macros(struct printer *printer) {
    size_t printed = 0;
    for (size_t i = 0; i < printer->sections.count; i++) {
        const struct section *section = printer->sections.items[i];
        if (section->configurable != &gin_macro)
            continue;
        if (printed++ == 0)
            print_heading(printer, "Macros");
        print_binding(printer, *section->scope ? section->scope : "gin.macro.value",
                      &section->lines.items[0].argument);
    }
    text_add(printer->out, printed ? "\n" : "");
}

static void print_section(struct printer *printer, struct section *section) {
    const char *name = section->configurable->name;
    const char *selector =
        arena_printf(printer->arena, "%s%s%s", section->scope, *section->scope ? "/" : "",
                     printer->style.selectors ? (char *)map_get(&printer->selectors, name) : name);
    print_heading(printer, arena_printf(printer->arena, "Parameters for %s", selector));
    if (section->lines.count == 0)
        text_add(printer->out, "# None.\n");
    else
        qsort(section->lines.items, section->lines.count, sizeof(struct line), compare_lines);
    for (size_t i = 0; i < section->lines.count; i++) {
        const struct line *line = &section->lines.items[i];
        print_binding(printer, arena_printf(printer->arena, "%s.%s", selector, line->param->name),
                      &line->argument);
    }
    text_add(printer->out, "\n");
}

static void print_sections(struct printer *printer) {
    size_t start = printer->out->length;
    choose_imports(printer);
    print_imports(printer);
    if (printer->sections.count)
        qsort(printer->sections.items, printer->sections.count, sizeof(struct section *),
              compare_sections);
    print_macros(printer);
    for (size_t i = 0; i < printer->sections.count; i++)
        if (printer->sections.items[i]->configurable != &gin_macro)
            print_section(printer, printer->sections.items[i]);
    if (printer->out->length > start)
        printer->out->data[--printer->out->length] = '\0';
}

static struct printer printer_create(struct text *out, const struct config *config,
                                     bool show_provenance) {
    struct map empty = {.arena = out->arena};
    return (struct printer){.config = config,
                            .arena = out->arena,
                            .out = out,
                            .show_provenance = show_provenance,
                            .sections_by_key = empty,
                            .prefix_by_module = empty,
                            .bound_names = empty,
                            .selectors = empty};
}

void print_config(struct text *out, const struct config *config, bool show_provenance) {
    struct printer printer = printer_create(out, config, show_provenance);
    for (size_t i = 0; i < config->bindings.count; i++) {
        const struct binding *binding = config->bindings.items[i];
        struct section *section = section_for(&printer, binding->scope, binding->target);
        struct line line = {binding->param, {.written = binding->value, .binding = binding}};
        PUSH(printer.arena, section->lines, line);
    }
    print_sections(&printer);
}

static void collect_object(struct printer *printer, const struct evaluator *evaluator,
                           const struct object *object);

static void collect_calls(struct printer *printer, const struct evaluator *evaluator,
                          const char *scope, const struct value *written) {
    if (written->kind == VALUE_MACRO ||
        (written->kind == VALUE_REFERENCE && written->reference->is_call))
        collect_object(printer, evaluator, find_called(evaluator, scope, written));
    if (value_is_container(written))
        for (size_t i = 0; i < written->count; i++)
            collect_calls(printer, evaluator, scope, written->items[i]);
}

/* Following what is printed, rather than what was evaluated, drops the calls that an expanded
 * shorthand has made needless. So the operative config of an operative config is itself. */
static void collect_object(struct printer *printer, const struct evaluator *evaluator,
                           const struct object *object) {
    size_t known = printer->sections.count;
    struct section *section = section_for(printer, object->scope, object->configurable);
    if (printer->sections.count == known)
        return;
    for (size_t i = 0; object->configurable->params[i].name; i++) {
        struct line line = {&object->configurable->params[i], object->arguments[i]};
        PUSH(printer->arena, section->lines, line);
        collect_calls(printer, evaluator, object->scope, line.argument.written);
    }
    for (size_t i = 0; i < object->implied.count; i++)
        collect_object(printer, evaluator, object->implied.items[i]);
    if (object->constructed)
        collect_object(printer, evaluator, object->constructed);
}

void print_operative(struct text *out, const struct evaluator *evaluator, const struct object *root,
                     bool show_provenance) {
    struct printer printer = printer_create(out, evaluator->config, show_provenance);
    collect_object(&printer, evaluator, root);
    print_sections(&printer);
}
