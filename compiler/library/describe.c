#include "library/describe.h"

#include "config/names.h"
#include "library/library.h"
#include "support/embedded.h"

#include <string.h>

static const char *kind_name(const struct configurable *row) {
    return row->type == TYPE_ANY    ? "a helper"
           : row->type == TYPE_PART ? "one of T5X's names"
                                    : object_type_name(row->type);
}

static bool is_ginc_s(const struct configurable *row) {
    return find_configurable(library, row->name) == row;
}

void print_dialect_list(struct text *out, const char *title, configurable_table table) {
    text_printf(out, "\n%s\n", title);
    for (; *table; table++)
        if (!is_ginc_s(*table))
            text_printf(out, "  %s.%s\n",
                        (*table)->other_module ? (*table)->other_module
                                               : configurable_module(*table),
                        (*table)->name);
}

void print_name_list(struct text *out) {
    for (configurable_table row = library; *row; row++) {
        text_printf(out, "%-31s", (*row)->name);
        text_add_wrapped(out, (*row)->doc, "                               ");
        text_add(out, "\n");
    }
    text_add(out, "\nPresets, for `include`:\n");
    for (const struct embedded_file *preset = embedded_presets; preset->name; preset++)
        text_printf(out, "  %s\n", preset->name);
}

static const char *describe_values(struct arena *arena, const struct param *param) {
    const char *type = describe_type(arena, param->type), *range = param->range;
    if (param->is_fixed)
        return "only that";
    if (!range)
        return type;
    if (param->type & (TYPE_PART | TYPE_FUNCTION))
        return arena_printf(arena, "%s; of %s", type, range);
    if (strchr("[(", *range))
        return arena_printf(arena, "%s; in %s", type, range);
    struct text out = {.arena = arena};
    for (text_add(&out, "'"); *range; range++)
        text_printf(&out, *range == '|' ? "' or '" : "%c", *range);
    text_add(&out, param->type & TYPE_NONE ? "', or None" : "'");
    return out.data;
}

static void print_param(struct text *out, const struct configurable *row,
                        const struct param *param) {
    text_printf(out, "\n%s.%s = %s\n    ", row->name, param->name,
                param->fallback ? param->fallback : "%gin.REQUIRED");
    text_add_wrapped(
        out,
        arena_printf(out->arena, "%s Takes %s.", param->doc, describe_values(out->arena, param)),
        "    ");
    text_add(out, "\n");
}

static const struct configurable *find_in(configurable_table dialect, const char *name) {
    const struct configurable *row = find_configurable(library, name);
    return row ? row : find_configurable(dialect, name);
}

bool print_description(struct text *out, struct diag *diag, configurable_table dialect,
                       const char *name) {
    name += *name == '@';
    const char *dot = strrchr(name, '.');
    const struct configurable *row = find_in(dialect, name);
    const struct param *only = NULL;
    if (!row && dot) {
        row = find_in(dialect, arena_copy(diag->arena, name, (size_t)(dot - name)));
        only = row ? find_param(row, dot + 1) : NULL;
        if (row && !only)
            return diag_error(diag, (struct span){0}, "%s has no parameter '%s'", row->name,
                              dot + 1);
    }
    if (!row) {
        report_unknown_name(config_create(diag, library), name, (struct span){0});
        return false;
    }
    text_add_wrapped(
        out, arena_printf(out->arena, "%s, %s. %s", row->name, kind_name(row), row->doc), "");
    text_add(out, "\n");
    for (const struct param *param = row->params; param->name; param++)
        if (!only || param == only)
            print_param(out, row, param);
    return true;
}

void print_reference_page(struct text *out) {
    text_add(out, "# Reference\n\n"
                  "Every gin name, as `ginc --describe NAME` shows it. `./dev docs` writes this "
                  "page from the\ntable in `compiler/library/`.\n");
    for (configurable_table row = library; *row; row++) {
        text_printf(out, "\n## %s\n\n", (*row)->name);
        text_add_wrapped(out, (*row)->doc, "");
        text_add(out, "\n");
        if ((*row)->params->name)
            text_add(out, "\n| Parameter | Default | Takes | Meaning |\n|---|---|---|---|\n");
        for (const struct param *param = (*row)->params; param->name; param++)
            text_printf(out, "| `%s` | %s | %s | %s |\n", param->name,
                        param->fallback ? arena_printf(out->arena, "`%s`", param->fallback)
                                        : "required",
                        describe_values(out->arena, param), param->doc);
    }
}
