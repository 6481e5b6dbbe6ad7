#include "config/print.h"
#include "config/repr.h"

#include <string.h>

static void add_line(struct text *out, size_t depth, bool is_first) {
    text_add(out, is_first ? "\n" : ",\n");
    text_repeat(out, ' ', 2 * depth);
}

static void add_key(struct text *out, size_t depth, bool is_first, const char *key) {
    add_line(out, depth, is_first);
    text_add_json(out, key, strlen(key));
    text_add(out, ": ");
}

static void add_value(struct text *out, const struct value *value, size_t depth);

static void add_object(struct text *out, const struct object *object, size_t depth) {
    text_add(out, "{");
    add_key(out, depth + 1, true, "@");
    text_printf(out, "\"%s\"", object->configurable->name);
    for (size_t i = 0; object->configurable->params[i].name; i++) {
        add_key(out, depth + 1, false, object->configurable->params[i].name);
        add_value(out, object->arguments[i].value, depth + 1);
    }
    add_line(out, depth, true);
    text_add(out, "}");
}

/* An argument has passed its check, so dicts have strings for keys, and numbers are finite. */
static void add_value(struct text *out, const struct value *value, size_t depth) {
    if (value->kind == VALUE_NONE) {
        text_add(out, "null");
    } else if (value->kind == VALUE_BOOL) {
        text_add(out, value->integer ? "true" : "false");
    } else if (value->kind == VALUE_STRING) {
        text_add_json(out, value->text, value->length);
    } else if (value->kind == VALUE_OBJECT) {
        add_object(out, value->object, depth);
    } else if (value->kind == VALUE_DICT) {
        text_add(out, "{");
        for (size_t i = 0; i < value->count; i += 2) {
            add_key(out, depth + 1, i == 0, value->items[i]->text);
            add_value(out, value->items[i + 1], depth + 1);
        }
        add_line(out, depth, true);
        text_add(out, "}");
    } else if (value_is_sequence(value)) {
        text_add(out, "[");
        for (size_t i = 0; i < value->count; i++) {
            text_add(out, i ? ", " : "");
            add_value(out, value->items[i], depth);
        }
        text_add(out, "]");
    } else {
        add_repr(out, value, (struct repr_style){0});
    }
}

void print_object_json(struct text *out, const struct object *object) {
    add_object(out, object, 0);
    text_add(out, "\n");
}
