#include "config/object.h"

#include <stdlib.h>

static struct argument *find_argument(const struct object *object, const char *name) {
    const struct param *param = find_param(object->configurable, name);
    if (!param) {
        fprintf(stderr, "ginc: internal error: %s has no '%s'\n", object->configurable->name, name);
        abort();
    }
    return &object->arguments[param - object->configurable->params];
}

struct value *arg(const struct object *object, const char *name) {
    return find_argument(object, name)->value;
}

bool arg_is_none(const struct object *object, const char *name) {
    return arg(object, name)->kind == VALUE_NONE;
}

int64_t arg_int(const struct object *object, const char *name) {
    return arg_is_none(object, name) ? 0 : arg(object, name)->integer;
}

size_t arg_size(const struct object *object, const char *name) {
    return (size_t)arg_int(object, name);
}

double arg_real(const struct object *object, const char *name) {
    return arg_is_none(object, name) ? 0 : value_as_double(arg(object, name));
}

const char *arg_string(const struct object *object, const char *name) {
    return arg_is_none(object, name) ? NULL : arg(object, name)->text;
}

struct object *arg_object(const struct object *object, const char *name) {
    return arg_is_none(object, name) ? NULL : arg(object, name)->object;
}

value_list arg_items(struct arena *arena, const struct object *object, const char *name) {
    struct value *value = arg(object, name);
    value_list items = {0};
    if (value_is_sequence(value))
        items = (value_list){value->items, value->count, value->count};
    else if (value->kind != VALUE_NONE)
        PUSH(arena, items, value);
    return items;
}

struct span arg_span(const struct object *object, const char *name) {
    const struct argument *argument = find_argument(object, name);
    return argument->binding ? argument->binding->value->span : object->span;
}

const char *arg_shorthand(const struct object *object, const char *name) {
    return find_argument(object, name)->shorthand;
}

bool arg_is_bound(const struct object *object, const char *name) {
    return find_argument(object, name)->binding;
}

struct argument *infer_arg(struct object *object, const char *name, struct value *value) {
    struct argument *argument = find_argument(object, name);
    argument->value = argument->written = value;
    argument->is_inferred = true;
    return argument;
}
