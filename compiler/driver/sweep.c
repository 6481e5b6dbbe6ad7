/* --sweep: one program for each combination of values, the last sweep's changing fastest. */
#include "config/repr.h"
#include "driver/pipeline.h"
#include "driver/toolchain.h"
#include "library/library.h"
#include "support/files.h"
#include "train/manifest.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PROGRAMS = 10000 };

struct axis {
    const char *name;
    string_list values; /* as typed, so that each is read as a --gin flag's value would be */
};

struct sweep {
    const struct command_line *line;
    LIST(struct axis) axes;
    size_t count;
    struct arena *arena; /* it outlasts each program's own */
    string_list folders;
    int status; /* of the last program that failed */
};

/* The next comma or closing bracket that is outside quotes and inner brackets; or the end. */
static const char *end_of_item(const char *at) {
    char quote = 0;
    for (int depth = 0; *at; at++) {
        if (quote && *at == '\\' && at[1])
            at++;
        else if (quote)
            quote = *at == quote ? '\0' : quote;
        else if (*at == '\'' || *at == '"')
            quote = *at;
        else if (depth == 0 && (*at == ',' || *at == ']'))
            break;
        else
            depth += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
    }
    return at;
}

static const char *trimmed(struct arena *arena, const char *begin, const char *end) {
    begin += strspn(begin, " ");
    while (end > begin && end[-1] == ' ')
        end--;
    return arena_copy(arena, begin, (size_t)(end - begin));
}

static bool parse_axis(struct arena *arena, const char *text, struct axis *axis) {
    const char *at = strchr(text, '=');
    if (!at)
        return false;
    axis->name = trimmed(arena, text, at);
    at += 1 + strspn(at + 1, " ");
    if (*at != '[')
        return false;
    do {
        const char *end = end_of_item(++at), *value = trimmed(arena, at, end);
        if (*value)
            PUSH(arena, axis->values, value);
        else if (*end != ']')
            return false;
        at = end;
    } while (*at == ',');
    return *at == ']' && !at[1 + strspn(at + 1, " ")] && axis->values.count;
}

static bool add_axis(struct diag *diag, struct sweep *sweep, const char *text) {
    struct axis axis = {0};
    if (!parse_axis(diag->arena, text, &axis))
        return diag_error(diag, (struct span){0}, "--sweep takes NAME=[VALUE, ...], not '%s'",
                          text);
    for (size_t i = 0; i < sweep->axes.count; i++)
        if (equal(sweep->axes.items[i].name, axis.name))
            return diag_error(diag, (struct span){0}, "--sweep names %s twice", axis.name);
    PUSH(diag->arena, sweep->axes, axis);
    sweep->count *= axis.values.count;
    return sweep->count <= MAX_PROGRAMS ||
           diag_error(diag, (struct span){0}, "this sweep is past the limit of %d programs",
                      MAX_PROGRAMS);
}

static const char *value_at(const struct sweep *sweep, size_t index, size_t axis) {
    for (size_t i = sweep->axes.count - 1; i > axis; i--)
        index /= sweep->axes.items[i].values.count;
    const string_list *values = &sweep->axes.items[axis].values;
    return values->items[index % values->count];
}

static void add_json_string(struct text *out, const char *text) {
    text_add_json(out, text, strlen(text));
}

/* What JSON has no form for appears as its gin text. */
static void add_json_value(struct text *out, const char *typed) {
    struct diag quiet = diag_create(out->arena, NULL);
    const struct value *value =
        parse_value(&quiet, source_create(out->arena, "", typed, strlen(typed)), 0);
    enum value_kind kind = value ? value->kind : VALUE_RAW;
    if (kind == VALUE_INT || (kind == VALUE_FLOAT && isfinite(value->real)))
        add_repr(out, value, (struct repr_style){0});
    else if (kind == VALUE_NONE || kind == VALUE_BOOL)
        text_add(out, kind == VALUE_NONE ? "null" : value->integer ? "true" : "false");
    else
        add_json_string(out, kind == VALUE_STRING ? value->text : typed);
}

static bool print_index_line(const struct build *build, const struct sweep *sweep, size_t index,
                             const char *path) {
    struct text out = {.arena = build->diag->arena};
    text_printf(&out, "{\"index\": %zu, \"program\": ", index);
    add_json_string(&out, path);
    text_add(&out, ", \"model_dir\": ");
    add_json_string(&out, build->experiment->settings.model_dir);
    for (size_t i = 0; i < sweep->axes.count; i++) {
        text_add(&out, i ? ", " : ", \"bindings\": {");
        add_json_string(&out, sweep->axes.items[i].name);
        text_add(&out, ": ");
        add_json_value(&out, value_at(sweep, index, i));
    }
    text_add(&out, "}}\n");
    return write_text_output(build->diag, NULL, out.data);
}

static void number_folder(const struct build *build, const char *name, const char **folder,
                          size_t index) {
    struct arena *arena = build->diag->arena;
    if (!*folder)
        return;
    *folder = arena_printf(arena, "%s%s%zu", *folder, ends_with(*folder, "/") ? "" : "/", index);
    infer_arg(build->train, name, value_string(arena, *folder, (struct span){0}));
}

static const char *program_name(struct arena *arena, const struct sweep *sweep, size_t index) {
    return arena_printf(arena, "%s-%zu", sweep->line->output ? sweep->line->output : "train",
                        index);
}

static bool keeps_programs(const struct command_line *line) {
    return line->action == ACTION_COMPILE || line->output || line->debug;
}

static bool check_folder(const struct build *build) {
    for (size_t i = 0; i < build->line->program_args.count; i++)
        if (equal(build->line->program_args.items[i], "--overwrite"))
            return true;
    struct experiment *experiment = build->experiment;
    const char *folder = experiment->settings.model_dir;
    struct config_record record = experiment->record;
    PUSH(experiment->arena, record.arguments, (struct ginc_argument){0});
    struct error ignored;
    json_t *manifest = read_json_file(folder, "manifest.json", &ignored);
    bool is_other = manifest && is_other_experiment(manifest, record.arguments.items);
    json_decref(manifest);
    return !is_other ||
           diag_error_hint(build->diag, (struct span){0},
                           "bind another train.model_dir, or remove that sweep's folders",
                           "'%s' holds a run of another sweep, which differs as shown above",
                           folder);
}

/* A loop over the programs would run it too. */
static bool check_none_left_over(struct diag *diag, const struct sweep *sweep) {
    const char *next = program_name(diag->arena, sweep, sweep->count);
    return !keeps_programs(sweep->line) || !path_exists(NULL, next) ||
           diag_error_hint(diag, (struct span){0},
                           "remove those programs, or choose another name with -o",
                           "'%s' is left from a longer sweep, as this one has %zu programs", next,
                           sweep->count);
}

/* A run that fails does not stop the others, but a signal does. */
static bool run_one(const struct build *build, struct sweep *sweep, size_t index,
                    const char *name) {
    const char *folder = arena_printf(sweep->arena, "%s", build->experiment->settings.model_dir);
    say("ginc: run %zu of %zu, in %s", index + 1, sweep->count, folder);
    int status = run_program(build, name);
    sweep->status = status ? status : sweep->status;
    if (path_exists(folder, "config.gin"))
        PUSH(sweep->arena, sweep->folders, folder);
    return status <= 128;
}

static bool build_one(struct diag *diag, struct sweep *sweep, size_t index, bool writes) {
    struct arena *arena = diag->arena;
    struct command_line line = *sweep->line;
    line.bindings.capacity = line.bindings.count; /* so that adding to it makes a copy */
    for (size_t i = 0; i < sweep->axes.count; i++) {
        const char *flag = arena_printf(arena, "--gin.%s=%s", sweep->axes.items[i].name,
                                        value_at(sweep, index, i));
        PUSH(arena, line.bindings, (struct binding_flag){flag, strlen("--gin.")});
    }
    struct build build = {.diag = diag, .line = &line};
    if (!build_until(&build, STAGE_PROGRAM))
        return false;
    number_folder(&build,
                  find_param(build.train->configurable, "model_dir") ? "model_dir" : "output_dir",
                  &build.experiment->settings.model_dir, index);
    number_folder(&build, "export_dir", &build.experiment->settings.export_dir, index);
    build.experiment->record = record_config(build.evaluator, build.train);
    const char *path = program_name(arena, sweep, index);
    if (!writes)
        return check_folder(&build) &&
               (!keeps_programs(&line) || check_output_is_no_input(diag, &line, path));
    return line.action == ACTION_RUN
               ? run_one(&build, sweep, index, path)
               : build_binary(&build, path) && print_index_line(&build, sweep, index, path);
}

int compile_sweep(struct diag *diag, const struct command_line *line) {
    struct sweep sweep = {.line = line, .count = 1, .arena = diag->arena};
    for (size_t i = 0; i < line->sweeps.count; i++)
        if (!add_axis(diag, &sweep, line->sweeps.items[i]))
            return EXIT_USAGE;
    /* Every combination is checked before any is written. */
    bool ok = check_none_left_over(diag, &sweep);
    for (int writes = 0; writes <= 1; writes++) {
        for (size_t index = 0; ok && index < sweep.count; index++) {
            diag->arena = arena_create();
            ok = build_one(diag, &sweep, index, writes);
            arena_destroy(diag->arena);
            diag->arena = sweep.arena;
        }
    }
    struct text table = {.arena = diag->arena};
    if (sweep.folders.count)
        ok &= print_results(&table, diag, &sweep.folders) &&
              write_text_output(diag, NULL, text_string(&table));
    return sweep.status ? sweep.status : ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
