/* --diff: compares what two configs evaluate to, so spelling, order, macros and includes drop out.
 */
#include "config/print.h"
#include "config/repr.h"

static const char *shown(struct arena *arena, const struct value *value) {
    struct text out = {.arena = arena};
    if (!value)
        return "(absent)";
    if (value_is_sequence(value))
        value = value_container(arena, VALUE_LIST, value->items, value->count, value->span);
    add_repr(&out, value, (struct repr_style){0});
    return out.data;
}

static const struct value *dict_get(const struct value *dict, const char *key) {
    for (size_t i = 0; i < dict->count; i += 2)
        if (equal(dict->items[i]->text, key))
            return dict->items[i + 1];
    return NULL;
}

static size_t compare_objects(struct text *out, const char *path, const struct object *before,
                              const struct object *after);
static size_t compare(struct text *out, const char *path, const struct value *before,
                      const struct value *after);

static size_t compare_dicts(struct text *out, const char *path, const struct value *before,
                            const struct value *after) {
    size_t count = 0;
    for (size_t i = 0; i < before->count + after->count; i += 2) {
        bool is_old = i < before->count;
        const struct value *key = is_old ? before->items[i] : after->items[i - before->count];
        if (is_old || !dict_get(before, key->text))
            count += compare(out, arena_printf(out->arena, "%s[%s]", path, shown(out->arena, key)),
                             dict_get(before, key->text), dict_get(after, key->text));
    }
    return count;
}

static size_t compare(struct text *out, const char *path, const struct value *before,
                      const struct value *after) {
    if (before && after) {
        if (before->kind == VALUE_OBJECT && after->kind == VALUE_OBJECT &&
            before->object->configurable == after->object->configurable)
            return compare_objects(out, path, before->object, after->object);
        if (before->kind == VALUE_DICT && after->kind == VALUE_DICT)
            return compare_dicts(out, path, before, after);
        if (before->kind != after->kind && value_is_number(before) && value_is_number(after) &&
            value_as_double(before) == value_as_double(after))
            return 0;
    }
    const char *old = shown(out->arena, before), *new = shown(out->arena, after);
    if (equal(old, new))
        return 0;
    text_printf(out, "%s: %s -> %s\n", path, old, new);
    return 1;
}

static size_t compare_objects(struct text *out, const char *path, const struct object *before,
                              const struct object *after) {
    size_t count = 0;
    for (size_t i = 0; before->configurable->params[i].name; i++) {
        const char *name = before->configurable->params[i].name;
        count += compare(out, arena_printf(out->arena, "%s.%s", path, name),
                         before->arguments[i].value, after->arguments[i].value);
    }
    return count;
}

size_t print_differences(struct text *out, const struct object *before,
                         const struct object *after) {
    return compare_objects(out, before->configurable->name, before, after);
}
