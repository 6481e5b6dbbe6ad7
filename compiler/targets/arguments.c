/* The evaluated arguments that make the experiment what it is, each under its path from `train`.
 * Runs store this text, so one value must keep one spelling in every release. */
#include "config/object.h"
#include "config/repr.h"
#include "syntax/parse.h"
#include "targets/data.h"

#include <string.h>

#define ARGUMENT(name) MEMBER_OF(struct ginc_argument, name)

/* 1 and 1.0 are one value, and so are a tuple and a list. */
static void add_spelling(struct text *out, const struct value *value, unsigned type) {
    if (value->kind == VALUE_OBJECT) {
        text_printf(out, "@%s()", value->object->configurable->name);
    } else if (value->kind == VALUE_INT && (type & TYPE_FLOAT)) {
        text_add_real(out, (double)value->integer, false);
    } else if (value_is_container(value)) {
        bool is_dict = value->kind == VALUE_DICT;
        struct value **items = is_dict ? sorted_dict_items(out->arena, value) : value->items;
        text_add(out, is_dict ? "{" : "[");
        for (size_t i = 0; i < value->count; i++) {
            text_add(out, !i ? "" : is_dict && i % 2 ? ": " : ", ");
            add_spelling(out, items[i], type);
        }
        text_add(out, is_dict ? "}" : "]");
    } else {
        add_repr(out, value, (struct repr_style){0});
    }
}

static const char *spelling(struct arena *arena, const struct value *value, unsigned type) {
    struct text out = {.arena = arena};
    add_spelling(&out, value, type);
    return out.data;
}

static bool is_default(struct arena *arena, const struct param *param, const char *value) {
    const char *text = param->fallback;
    if (!text || *text == '@')
        return text && equal(text, value);
    struct diag quiet = diag_create(arena, NULL);
    const struct value *fallback =
        parse_value(&quiet, source_create(arena, "", text, strlen(text)), 0);
    return equal(spelling(arena, fallback, param->type), value);
}

static void add_object(struct data_writer *w, const char *path, const struct object *object);

static void add_objects_within(struct data_writer *w, const char *path, const struct value *value) {
    if (value->kind == VALUE_OBJECT)
        add_object(w, path, value->object);
    if (!value_is_container(value))
        return;
    bool is_dict = value->kind == VALUE_DICT;
    struct value **items = is_dict ? sorted_dict_items(w->arena, value) : value->items;
    for (size_t i = is_dict; i < value->count; i += 1 + is_dict)
        add_objects_within(
            w,
            is_dict ? arena_printf(w->arena, "%s[%s]", path, spelling(w->arena, items[i - 1], 0))
                    : arena_printf(w->arena, "%s[%zu]", path, i),
            items[i]);
}

static void add_object(struct data_writer *w, const char *path, const struct object *object) {
    static const char *const rules[] = {"GINC_MUST_MATCH", "GINC_SETS_LENGTH",
                                        "GINC_FOLLOWS_LENGTH"};
    for (size_t i = 0; object->configurable->params[i].name; i++) {
        const struct param *param = &object->configurable->params[i];
        if (param->on_resume == GINC_MAY_CHANGE)
            continue;
        const char *inner = arena_printf(w->arena, "%s.%s", path, param->name);
        const char *value = spelling(w->arena, object->arguments[i].value, param->type);
        w->begin(w, NEXT_ROW, (struct aggregate){.is_row = true});
        put_string(w, positional(ARGUMENT(path)), inner);
        put_string(w, positional(ARGUMENT(value)), value);
        put_flag(w, ARGUMENT(is_default), is_default(w->arena, param, value));
        put_spelled(w, ARGUMENT(on_resume), param->on_resume, rules[param->on_resume]);
        w->end(w);
        add_objects_within(w, inner, object->arguments[i].value);
    }
}

void write_arguments(struct data_writer *w, const struct object *root) {
    w->begin(w, PROGRAM(arguments),
             TABLE("arguments", struct ginc_argument,
                   "A run's folder takes this program only if these match its own."));
    add_object(w, root->configurable->name, root);
    w->begin(w, NEXT_ROW, (struct aggregate){.is_row = true});
    put_string(w, positional(ARGUMENT(path)), NULL);
    w->end(w);
    w->end(w);
}
