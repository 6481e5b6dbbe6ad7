/* --sweep: one program for each combination of values, the last sweep's changing fastest. */
#include "config/repr.h"
#include "driver/pipeline.h"
#include "driver/toolchain.h"
#include "library/library.h"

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

static bool build_one(struct diag *diag, const struct sweep *sweep, size_t index, bool writes) {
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
    number_folder(&build, "model_dir", &build.experiment->settings.model_dir, index);
    number_folder(&build, "export_dir", &build.experiment->settings.export_dir, index);
    build.experiment->record = record_config(build.evaluator, build.train);
    const char *path = arena_printf(arena, "%s-%zu", line.output ? line.output : "train", index);
    return !writes || (build_binary(&build, path) && print_index_line(&build, sweep, index, path));
}

int compile_sweep(struct diag *diag, const struct command_line *line) {
    struct sweep sweep = {.line = line, .count = 1};
    for (size_t i = 0; i < line->sweeps.count; i++)
        if (!add_axis(diag, &sweep, line->sweeps.items[i]))
            return EXIT_USAGE;
    /* Every combination is checked before any is written. */
    struct arena *lasting = diag->arena;
    bool ok = true;
    for (int writes = 0; writes <= 1; writes++) {
        for (size_t index = 0; ok && index < sweep.count; index++) {
            diag->arena = arena_create();
            ok = build_one(diag, &sweep, index, writes);
            arena_destroy(diag->arena);
            diag->arena = lasting;
        }
    }
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
