/* The evaluated arguments that make the experiment what it is, each under its path from `train`.
 * Runs store this text, so one value must keep one spelling in every release. */
#include "config/print.h"
#include "config/repr.h"
#include "library/library.h"
#include "syntax/parse.h"

#include <string.h>

/* 1 and 1.0 are one value, and so are a tuple and a list. */
static void add_spelling(struct text *out, const struct value *value, unsigned type) {
    value = value_unraw(value);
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

static void add_object(struct arena *arena, struct config_record *record, const char *path,
                       const struct object *object);

static void add_objects_within(struct arena *arena, struct config_record *record, const char *path,
                               const struct value *value) {
    if (value->kind == VALUE_OBJECT)
        add_object(arena, record, path, value->object);
    if (!value_is_container(value))
        return;
    bool is_dict = value->kind == VALUE_DICT;
    struct value **items = is_dict ? sorted_dict_items(arena, value) : value->items;
    for (size_t i = is_dict; i < value->count; i += 1 + is_dict)
        add_objects_within(
            arena, record,
            is_dict ? arena_printf(arena, "%s[%s]", path, spelling(arena, items[i - 1], 0))
                    : arena_printf(arena, "%s[%zu]", path, i),
            items[i]);
}

static void add_object(struct arena *arena, struct config_record *record, const char *path,
                       const struct object *object) {
    for (size_t i = 0; object->configurable->params[i].name; i++) {
        const struct param *param = &object->configurable->params[i];
        if (param->on_resume == GINC_MAY_CHANGE)
            continue;
        const char *inner = arena_printf(arena, "%s.%s", path, param->name);
        const char *value = spelling(arena, object->arguments[i].value, param->type);
        struct ginc_argument argument = {.path = inner,
                                         .value = value,
                                         .is_default = is_default(arena, param, value),
                                         .on_resume = param->on_resume,
                                         .is_detected = object->configurable == &dataset &&
                                                        object->arguments[i].is_inferred};
        PUSH(arena, record->arguments, argument);
        add_objects_within(arena, record, inner, object->arguments[i].value);
    }
    for (size_t i = 0; i < object->implied.count; i++) {
        const struct object *called = object->implied.items[i];
        add_object(arena, record,
                   arena_printf(arena, "%s.%s%s%s", path, called->scope, *called->scope ? "/" : "",
                                called->configurable->name),
                   called);
    }
}

struct config_record record_config(const struct evaluator *evaluator, const struct object *root) {
    struct text config = {.arena = evaluator->config->diag->arena};
    print_operative(&config, evaluator, root, false);
    struct config_record record = {config.data};
    add_object(config.arena, &record, root->configurable->name, root);
    return record;
}
