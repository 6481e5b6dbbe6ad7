/* --results: a table with a row for each run. Its columns are the bindings that differ between the
 * runs' operative configs, and then their metrics. */
#include "config/repr.h"
#include "driver/pipeline.h"
#include "library/library.h"
#include "support/files.h"
#include "syntax/parse.h"

#include <stdlib.h>
#include <string.h>

static const struct span nowhere;

struct column {
    const char *name;
    const char **cells;   /* by run; null where it has no such value */
    const char *fallback; /* a binding's default */
};

struct column_set {
    struct arena *arena;
    size_t runs;
    LIST(struct column *) list; /* in the order in which they were met */
    struct map by_name;
};

static struct column *column_named(struct column_set *columns, const char *name) {
    struct column *column = map_get(&columns->by_name, name);
    if (column)
        return column;
    column = NEW(columns->arena, struct column);
    column->name = arena_copy(columns->arena, name, strlen(name));
    column->cells = NEW_ARRAY(columns->arena, const char *, columns->runs);
    *map_slot(&columns->by_name, column->name) = column;
    return PUSH(columns->arena, columns->list, column);
}

/* Quoted if it would otherwise break the table, or be read by a terminal. */
static const char *shown(struct arena *arena, const char *text) {
    struct text quoted = {.arena = arena};
    add_quoted(&quoted, text, strlen(text), false);
    return strchr(quoted.data, '\\') ? quoted.data : arena_copy(arena, text, strlen(text));
}

static const char *repr_of(struct arena *arena, const struct value *value) {
    struct text text = {.arena = arena};
    add_repr(&text, value, (struct repr_style){0});
    return text_string(&text);
}

static const char *default_of(struct diag *diag, const struct statement *binding) {
    for (configurable_table row = library; *row; row++) {
        const struct param *param =
            equal((*row)->name, binding->selector) ? find_param(*row, binding->parameter) : NULL;
        if (!param || !param->fallback)
            continue;
        const struct source *source =
            source_from_text(diag, param->name, param->fallback, strlen(param->fallback), nowhere);
        return repr_of(diag->arena, parse_value(diag, source, 0));
    }
    return NULL;
}

static bool read_bindings(struct diag *diag, const char *folder, size_t run,
                          struct column_set *bindings) {
    struct arena *arena = diag->arena;
    const struct source *source =
        source_read(diag, arena_printf(arena, "%s/config.gin", folder), nowhere);
    statement_list statements = {0};
    if (!source || !parse_statements(diag, source, 0, &statements))
        return false;
    for (size_t i = 0; i < statements.count; i++) {
        const struct statement *binding = &statements.items[i];
        if (binding->kind != STATEMENT_BINDING)
            continue;
        struct column *column = column_named(
            bindings,
            arena_printf(arena, "%s%s%s%s%s", binding->scope, *binding->scope ? "/" : "",
                         binding->selector, *binding->parameter ? "." : "", binding->parameter));
        column->cells[run] = repr_of(arena, binding->value);
        column->fallback = default_of(diag, binding);
    }
    return true;
}

/* Lists and objects, such as the confusion table, do not fit in a cell. */
static void add_metrics(struct column_set *metrics, size_t run, json_t *values) {
    struct arena *arena = metrics->arena;
    const char *name;
    json_t *value;
    json_object_foreach(values, name, value) {
        const char *cell =
            json_is_integer(value)  ? arena_printf(arena, "%lld", json_integer_value(value))
            : json_is_real(value)   ? arena_printf(arena, "%.6g", json_real_value(value))
            : json_is_string(value) ? shown(arena, json_string_value(value))
                                    : NULL;
        if (cell)
            column_named(metrics, name)->cells[run] = cell;
    }
}

/* Each metric's last value. A run that is going on may have half a line at the end. */
static void read_log(const char *path, size_t run, struct column_set *metrics) {
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    json_t *latest = json_object();
    for (json_t *line; (line = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL));)
        json_object_update_new(latest, line);
    fclose(file);
    json_object_del(latest, "time");
    add_metrics(metrics, run, latest);
    json_decref(latest);
}

static bool read_metrics(struct diag *diag, const char *folder, size_t run,
                         struct column_set *metrics, struct column *status) {
    bool is_finished = path_exists(folder, "results.json");
    status->cells[run] = is_finished ? "finished" : "unfinished";
    if (!is_finished) {
        read_log(arena_printf(diag->arena, "%s/metrics.jsonl", folder), run, metrics);
        return true;
    }
    struct error error;
    json_t *results = read_json_file(folder, "results.json", &error);
    bool ok = results && (json_is_object(results) ||
                          fail(&error, "%s/results.json is not a JSON object", folder));
    add_metrics(metrics, run, results);
    json_decref(results);
    return ok || diag_error(diag, nowhere, "%s", error.text);
}

static bool check_is_run(struct diag *diag, const char *folder) {
    if (path_exists(folder, "config.gin") && path_exists(folder, "manifest.json"))
        return true;
    path_list names = list_folder(folder);
    const char *hint = NULL;
    for (size_t i = 0; i < names.count; i++)
        if (path_exists(folder, arena_printf(diag->arena, "%s/manifest.json", names.items[i])))
            hint = arena_printf(diag->arena, "for the runs inside it, give %s/*", folder);
    free_paths(&names);
    return diag_error_hint(diag, nowhere, hint, "'%s' is not the folder of a run: %s", folder,
                           is_folder(folder) ? "it lacks config.gin or manifest.json"
                                             : "there is no such folder");
}

/* A binding that only some runs have, such as another optimizer's, counts unless it is a default.
 */
static bool differs(const struct column *column, size_t runs) {
    const char *first = NULL;
    bool is_everywhere = true;
    for (size_t run = 0; run < runs; run++) {
        const char *cell = column->cells[run];
        if (first && cell && !equal(first, cell))
            return true;
        first = first ? first : cell;
        is_everywhere = is_everywhere && cell;
    }
    return first && !is_everywhere && !(column->fallback && equal(first, column->fallback));
}

static const char *cell_at(const struct column *column, size_t row) {
    return row == 0 ? column->name : column->cells[row - 1] ? column->cells[row - 1] : "-";
}

static size_t width_of(const char *text) {
    return count_code_points(text, strlen(text));
}

static void print_table(struct text *out, const struct column_set *table) {
    size_t count = table->list.count, *widths = NEW_ARRAY(out->arena, size_t, count);
    for (size_t i = 0; i < count; i++) {
        table->list.items[i]->name = shown(out->arena, table->list.items[i]->name);
        for (size_t row = 0; row <= table->runs; row++)
            if (width_of(cell_at(table->list.items[i], row)) > widths[i])
                widths[i] = width_of(cell_at(table->list.items[i], row));
    }
    for (size_t row = 0; row <= table->runs; row++) {
        for (size_t i = 0; i < count; i++) {
            const char *cell = cell_at(table->list.items[i], row);
            text_add(out, cell);
            text_repeat(out, ' ', i + 1 < count ? widths[i] - width_of(cell) + 2 : 0);
        }
        text_add(out, "\n");
    }
}

bool print_results(struct text *out, struct diag *diag, const string_list *runs) {
    struct arena *arena = diag->arena;
    struct column_set table = {.arena = arena, .runs = runs->count, .by_name = {.arena = arena}};
    struct column_set bindings = table, metrics = table;
    struct column *names = column_named(&table, "run");
    struct column status = {.name = "status", .cells = NEW_ARRAY(arena, const char *, runs->count)};
    bool are_finished = true;
    for (size_t run = 0; run < runs->count; run++) {
        const char *folder = runs->items[run];
        names->cells[run] = shown(arena, folder);
        if (!check_is_run(diag, folder) || !read_bindings(diag, folder, run, &bindings) ||
            !read_metrics(diag, folder, run, &metrics, &status))
            return false;
        are_finished = are_finished && equal(status.cells[run], "finished");
    }
    for (size_t i = 0; i < bindings.list.count; i++)
        if (differs(bindings.list.items[i], runs->count) &&
            !equal(bindings.list.items[i]->name, "train.model_dir"))
            PUSH(arena, table.list, bindings.list.items[i]);
    if (!are_finished)
        PUSH(arena, table.list, &status);
    for (size_t i = 0; i < metrics.list.count; i++)
        PUSH(arena, table.list, metrics.list.items[i]);
    print_table(out, &table);
    return true;
}
