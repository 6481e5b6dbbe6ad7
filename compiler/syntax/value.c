#include "syntax/value.h"

#include "support/text.h"

#include <inttypes.h>
#include <string.h>

struct value *value_new(struct arena *arena, enum value_kind kind, struct span span) {
    struct value *value = NEW(arena, struct value);
    *value = (struct value){
        .kind = kind, .span = span, .bytes = 8, .holds_objects = kind == VALUE_OBJECT};
    return value;
}

struct value *value_bool(struct arena *arena, bool truth, struct span span) {
    struct value *value = value_new(arena, VALUE_BOOL, span);
    value->integer = truth;
    return value;
}

struct value *value_int(struct arena *arena, int64_t integer, struct span span) {
    struct value *value = value_new(arena, VALUE_INT, span);
    value->integer = integer;
    return value;
}

struct value *value_float(struct arena *arena, double real, struct span span) {
    struct value *value = value_new(arena, VALUE_FLOAT, span);
    value->real = real;
    return value;
}

struct value *value_text(struct arena *arena, enum value_kind kind, const char *text, size_t length,
                         struct span span) {
    struct value *value = value_new(arena, kind, span);
    value->text = text;
    value->length = length;
    value->bytes += length;
    return value;
}

struct value *value_string(struct arena *arena, const char *text, struct span span) {
    return value_text(arena, VALUE_STRING, text, strlen(text), span);
}

struct value *value_container(struct arena *arena, enum value_kind kind, struct value **items,
                              size_t count, struct span span) {
    struct value *value = value_new(arena, kind, span);
    value->items = items;
    value->count = count;
    for (size_t i = 0; i < count; i++) {
        value->bytes += items[i]->bytes;
        value->holds_objects |= items[i]->holds_objects;
        if (items[i]->depth > value->depth)
            value->depth = items[i]->depth;
    }
    value->depth++;
    return value;
}

/* Writes text that is equal exactly for keys that Python takes as equal. */
static bool add_key(struct text *out, const struct value *key) {
    key = value_unraw(key);
    switch (key->kind) {
    case VALUE_BOOL:
    case VALUE_INT:
        text_printf(out, "%" PRId64 ";", key->integer);
        return true;
    case VALUE_FLOAT:
        if (key->real >= -0x1p63 && key->real < 0x1p63 && key->real == (double)(int64_t)key->real)
            text_printf(out, "%" PRId64 ";", (int64_t)key->real);
        else
            text_printf(out, "%a;", key->real);
        return true;
    case VALUE_STRING:
    case VALUE_BYTES:
    case VALUE_MACRO:
        text_printf(out, "t%d:%zu:", (int)key->kind, key->length);
        text_add_bytes(out, key->text, key->length);
        return true;
    case VALUE_TUPLE:
        text_printf(out, "(%zu:", key->count);
        for (size_t i = 0; i < key->count; i++)
            if (!add_key(out, key->items[i]))
                return false;
        return true;
    case VALUE_REFERENCE:
        text_printf(out, "@%s/%s%s;", key->reference->scope, key->reference->selector,
                    key->reference->is_call ? "()" : "");
        return true;
    case VALUE_OBJECT:
        text_printf(out, "o%p;", (void *)key->object);
        return true;
    case VALUE_NONE:
        text_add(out, "None;");
        return true;
    default:
        return false;
    }
}

struct value *value_dict(struct diag *diag, struct value **items, size_t count, struct span span) {
    struct arena *scratch = arena_create();
    struct map places = {.arena = scratch};
    struct text key = {.arena = scratch};
    size_t kept = 0, i = 0;
    for (; i < count; i += 2) {
        key.length = 0;
        if (!add_key(&key, items[i]))
            break;
        void **place = map_slot_bytes(&places, key.data, key.length);
        if (!*place) {
            items[kept] = items[i];
            *place = &items[kept + 1];
            kept += 2;
        }
        *(struct value **)*place = items[i + 1];
    }
    arena_destroy(scratch);
    if (i < count) {
        diag_error(diag, items[i]->span, "a dict's key cannot hold a list or a dict");
        return NULL;
    }
    return value_container(diag->arena, VALUE_DICT, items, kept, span);
}

struct value *value_reference(struct arena *arena, struct reference reference, struct span span) {
    struct value *value = value_new(arena, VALUE_REFERENCE, span);
    value->reference = arena_copy(arena, &reference, sizeof reference);
    return value;
}

bool value_is_number(const struct value *value) {
    return value->kind == VALUE_BOOL || value->kind == VALUE_INT || value->kind == VALUE_FLOAT;
}

bool value_is_sequence(const struct value *value) {
    return value->kind == VALUE_LIST || value->kind == VALUE_TUPLE;
}

bool value_is_container(const struct value *value) {
    return value_is_sequence(value) || value->kind == VALUE_DICT;
}

double value_as_double(const struct value *number) {
    return number->kind == VALUE_FLOAT ? number->real : (double)number->integer;
}

struct value *value_unraw(const struct value *value) {
    if (value->kind != VALUE_RAW)
        return (struct value *)value;
    const struct raw *raw = value->raw;
    return raw->settled ? raw->settled : raw->as_gin ? raw->as_gin : raw->as_string;
}

const char *value_kind_name(enum value_kind kind) {
    static const char *const names[] = {
        [VALUE_NONE] = "None",        [VALUE_BOOL] = "a bool",
        [VALUE_INT] = "an integer",   [VALUE_FLOAT] = "a float",
        [VALUE_STRING] = "a string",  [VALUE_BYTES] = "bytes",
        [VALUE_LIST] = "a list",      [VALUE_TUPLE] = "a tuple",
        [VALUE_DICT] = "a dict",      [VALUE_REFERENCE] = "a reference",
        [VALUE_MACRO] = "a macro",    [VALUE_RAW] = "text",
        [VALUE_OBJECT] = "an object",
    };
    return names[kind];
}
