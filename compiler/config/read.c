/* Applies the statements of files, includes and command-line flags, in order. */
#include "config/config.h"
#include "config/names.h"
#include "support/config_limits.h"
#include "support/embedded.h"
#include "support/suggest.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Each include is charged, so that files which include each other twice over cannot run away. */
enum { STEPS_PER_INCLUDE = 1000, INCLUDED_BYTES_PER_STEP = 2 };

struct open_file {
    const struct open_file *includer;
    const char *identity; /* the same for every path to one file */
    const char *path;
    int depth;
};

static void resolve_references(struct names *names, struct value *value) {
    if (value_is_container(value))
        for (size_t i = 0; i < value->count; i++)
            resolve_references(names, value->items[i]);
    if (value->kind != VALUE_REFERENCE)
        return;
    value->reference->target = names_find(names, value->reference->selector, value->span);
    /* gin allows it, but no binding can name such a scope, so config.gin could not record it. */
    if (strchr(value->reference->scope, '.'))
        diag_error(names->config->diag, value->span, "a scope cannot hold a '.'");
}

static void report_unknown_param(struct config *config, const struct configurable *target,
                                 const struct statement *statement) {
    struct arena *arena = config->diag->arena;
    struct suggestion suggestion = {.typed = statement->parameter};
    for (const struct param *param = target->params; param->name; param++)
        suggestion_consider(&suggestion, param->name);
    const char *hint = suggestion_hint(arena, &suggestion, "");
    struct text owners = {.arena = arena};
    for (configurable_table row = config->table; *row && !hint; row++)
        if (find_param(*row, statement->parameter))
            text_printf(&owners, "%s'%s.%s'", owners.length ? " or " : "", (*row)->name,
                        statement->parameter);
    hint = owners.length ? arena_printf(arena, "did you mean %s?", owners.data) : hint;
    diag_error_hint(config->diag, statement->span,
                    hint ? hint : arena_printf(arena, "see ginc --describe %s", target->name),
                    "%s has no parameter '%s'", target->name, statement->parameter);
}

static void apply_binding(struct names *names, const struct statement *statement) {
    struct config *config = names->config;
    struct binding binding = {.scope = statement->scope, .value = statement->value};
    binding.span = statement->span;
    if (binding.span.end == statement->key_span.end)
        binding.span = statement->key_span;
    if (*statement->parameter) {
        binding.target = names_find(names, statement->selector, statement->key_span);
        if (!binding.target)
            return;
        binding.param = find_param(binding.target, statement->parameter);
        if (!binding.param) {
            report_unknown_param(config, binding.target, statement);
            return;
        }
    } else {
        binding.target = &gin_macro;
        binding.param = gin_macro.params;
        binding.scope = arena_printf(config->diag->arena, "%s%s%s", statement->scope,
                                     *statement->scope ? "/" : "", statement->selector);
    }
    resolve_references(names, binding.value);
    config_bind(config, binding);
}

static bool read_file(struct config *config, const char *path, struct span include,
                      const struct open_file *includer);

static bool apply_include(struct config *config, const struct statement *include,
                          const struct open_file *file) {
    if (strlen(include->value->text) != include->value->length)
        return diag_error(config->diag, include->value->span, "a path cannot hold a NUL");
    return read_file(config, include->value->text, include->span, file);
}

static void apply_statements(struct config *config, const statement_list *statements,
                             const struct open_file *file) {
    struct names names = {.config = config, .module_by_alias = {.arena = config->diag->arena}};
    for (size_t i = 0; i < statements->count && !diag_is_full(config->diag); i++) {
        const struct statement *statement = &statements->items[i];
        if (statement->kind == STATEMENT_BINDING)
            apply_binding(&names, statement);
        else if (statement->kind == STATEMENT_IMPORT)
            names_import(&names, statement);
        else if (!apply_include(config, statement, file))
            config->is_incomplete = true;
    }
}

static void read_source(struct config *config, const struct source *source,
                        const struct open_file *file) {
    statement_list statements = {0};
    config->is_incomplete |= !parse_statements(config->diag, source, 0, &statements);
    apply_statements(config, &statements, file);
}

void config_read_source(struct config *config, const struct source *source) {
    read_source(config, source, NULL);
}

static bool try_path(struct arena *arena, const char *folder, size_t folder_length,
                     const char *path, struct open_file *file) {
    bool needs_slash = folder_length && folder[folder_length - 1] != '/';
    file->path =
        arena_printf(arena, "%.*s%s%s", (int)folder_length, folder, needs_slash ? "/" : "", path);
    struct stat status;
    if (stat(file->path, &status) != 0 || S_ISDIR(status.st_mode))
        return false;
    file->identity =
        arena_printf(arena, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return true;
}

/* Fills in the path and identity, unless the file is on no disk. */
static bool locate(const struct config *config, const char *path, struct open_file *file) {
    struct arena *arena = config->diag->arena;
    if (try_path(arena, "", 0, path, file))
        return true;
    if (path[0] == '/')
        return false;
    for (size_t i = 0; i < config->search_paths.count; i++) {
        const char *folder = config->search_paths.items[i];
        if (try_path(arena, folder, strlen(folder), path, file))
            return true;
    }
    const char *sibling = file->includer ? file->includer->path : "";
    const char *slash = strrchr(sibling, '/');
    return slash && try_path(arena, sibling, (size_t)(slash + 1 - sibling), path, file);
}

static bool report_missing(struct config *config, const char *path, struct span include) {
    struct suggestion suggestion = {.typed = path};
    if (starts_with(path, "ginc/"))
        for (const struct embedded_file *preset = embedded_presets; preset->name; preset++)
            suggestion_consider(&suggestion, preset->name);
    const char *hint = suggestion_hint(config->diag->arena, &suggestion, "");
    if (!hint && include.source && path[0] != '/')
        hint = "tried the working directory, --gin_search_paths and this file's folder";
    return diag_error_hint(config->diag, include, hint, "cannot find the gin file '%s'", path);
}

static void add_chain(struct text *out, const struct open_file *file, const char *from_identity) {
    if (!equal(file->identity, from_identity))
        add_chain(out, file->includer, from_identity);
    text_printf(out, "%s -> ", file->path);
}

static bool check_nesting(struct config *config, const struct open_file *file,
                          struct span include) {
    for (const struct open_file *outer = file->includer; outer; outer = outer->includer) {
        if (equal(outer->identity, file->identity)) {
            struct text chain = {.arena = config->diag->arena};
            add_chain(&chain, file->includer, file->identity);
            return diag_error(config->diag, include, "the includes form a cycle: %s%s", chain.data,
                              file->path);
        }
    }
    return file->depth <= MAX_NESTING ||
           diag_error(config->diag, include, "includes nest deeper than the limit of %d levels",
                      MAX_NESTING);
}

static const struct source *read_once(struct config *config, const char *path,
                                      struct span include) {
    const struct source *known = map_get(config->sources, path);
    if (known)
        return source_from_text(config->diag, path, known->text, known->length, include);
    return *map_slot(config->sources, path) = source_read(config->diag, path, include);
}

static bool read_file(struct config *config, const char *path, struct span include,
                      const struct open_file *includer) {
    struct open_file file = {.includer = includer, .depth = includer ? includer->depth + 1 : 0};
    const char *preset = NULL;
    if (!config_spend(config, STEPS_PER_INCLUDE, include))
        return false;
    if (!locate(config, path, &file)) {
        preset = embedded_text(embedded_presets, path);
        if (!preset)
            return report_missing(config, path, include);
        file.identity = file.path = path;
    }
    if (!check_nesting(config, &file, include))
        return false;
    const struct source *source =
        preset ? source_from_text(config->diag, path, preset, strlen(preset), include)
               : read_once(config, file.path, include);
    if (!source || !config_spend(config, source->length / INCLUDED_BYTES_PER_STEP, include))
        return false;
    if (!preset)
        PUSH(config->diag->arena, config->files, file.path);
    read_source(config, source, &file);
    return true;
}

void config_read_file(struct config *config, const char *path) {
    config->is_incomplete |= !read_file(config, path, (struct span){0}, NULL);
}

static bool holds_names(const struct value *value) {
    if (value_is_container(value))
        for (size_t i = 0; i < value->count; i++)
            if (holds_names(value->items[i]))
                return true;
    return value->kind == VALUE_REFERENCE || value->kind == VALUE_MACRO;
}

/* The shell may have eaten the quotes of a string, and only the parameter can tell. */
static struct value *parse_flag_value(struct diag *diag, const struct source *source,
                                      size_t offset) {
    const char *text = source->text + offset;
    if (*text && strchr("'\"@%", *text))
        return parse_value(diag, source, offset);
    struct diag quiet = diag_create(diag->arena, NULL);
    struct value *as_gin = parse_value(&quiet, source, offset);
    if (as_gin && holds_names(as_gin))
        return as_gin;
    struct span span = {
        .source = source, .begin = (uint32_t)offset, .end = (uint32_t)source->length};
    struct value *value = value_new(diag->arena, VALUE_RAW, span);
    value->raw = NEW(diag->arena, struct raw);
    *value->raw = (struct raw){
        .as_string = value_string(diag->arena, text, span), .as_gin = as_gin, .settled = NULL};
    value->bytes = value_unraw(value)->bytes;
    return value;
}

/* Parses `KEY=VALUE` by parsing the key with a stand-in value. False if it has another form. */
static bool parse_flag_key(struct diag *diag, const struct source *source, size_t offset,
                           size_t equals, statement_list *statements) {
    const char *text = arena_printf(diag->arena, "%.*s=0", (int)equals, source->text);
    struct diag quiet = diag_create(diag->arena, NULL);
    if (strchr(text, '\n') ||
        !parse_statements(&quiet, source_create(diag->arena, "", text, strlen(text)), offset,
                          statements) ||
        statements->count != 1 || statements->items[0].kind != STATEMENT_BINDING)
        return false;
    statements->items[0].span.source = statements->items[0].key_span.source = source;
    return true;
}

void config_read_flag(struct config *config, const char *flag, size_t offset) {
    struct diag *diag = config->diag;
    struct source *source =
        source_from_text(diag, "<command line>", flag, strlen(flag), (struct span){0});
    if (!source) {
        config->is_incomplete = true;
        return;
    }
    source->is_command_line = true;
    const char *equals = strchr(source->text + offset, '=');
    bool is_gin_text = !starts_with(flag, "--gin.") && strchr(source->text, '\n');
    statement_list statements = {0};
    if (equals && !is_gin_text &&
        parse_flag_key(diag, source, offset, (size_t)(equals - source->text), &statements)) {
        const char *value = equals + 1 + strspn(equals + 1, " \t");
        statements.items[0].value = parse_flag_value(diag, source, (size_t)(value - source->text));
        statements.count = statements.items[0].value != NULL;
        config->is_incomplete |= statements.count == 0;
    } else {
        statements.count = 0;
        config->is_incomplete |= !parse_statements(diag, source, offset, &statements);
    }
    apply_statements(config, &statements, NULL);
}
