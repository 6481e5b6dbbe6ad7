#include "config/repr.h"

#include "config/object.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

static bool is_printable(uint32_t c) {
    utf8proc_category_t category = utf8proc_category((utf8proc_int32_t)c);
    return c == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

void add_quoted(struct text *out, const char *text, size_t length, bool is_bytes) {
    char quote = memchr(text, '\'', length) && !memchr(text, '"', length) ? '"' : '\'';
    text_printf(out, "%s%c", is_bytes ? "b" : "", quote);
    for (const char *end = text + length; text < end;) {
        uint32_t c = is_bytes ? (unsigned char)*text++ : next_code_point(&text);
        if (c == (uint32_t)quote || c == '\\')
            text_printf(out, "\\%c", (char)c);
        else if (c == '\n' || c == '\r' || c == '\t')
            text_add(out, c == '\n' ? "\\n" : c == '\r' ? "\\r" : "\\t");
        else if (is_printable(c) && !(is_bytes && c >= 0x80))
            text_add_code_point(out, c);
        else
            text_printf(out, c < 0x100 ? "\\x%02x" : c < 0x10000 ? "\\u%04x" : "\\U%08x", c);
    }
    text_repeat(out, quote, 1);
}

/* Python cannot order values of different types, and pprint then goes by the type's name. */
static const char *python_type(const struct value *value) {
    static const char *const names[] = {
        [VALUE_NONE] = "NoneType", [VALUE_BOOL] = "bool",  [VALUE_INT] = "int",
        [VALUE_FLOAT] = "float",   [VALUE_STRING] = "str", [VALUE_BYTES] = "bytes",
        [VALUE_TUPLE] = "tuple",   [VALUE_OBJECT] = NULL,
    };
    return names[value->kind] ? names[value->kind] : "gin.config.ConfigurableReference";
}

static int compare_values(const struct value *a, const struct value *b) {
    a = value_unraw(a), b = value_unraw(b);
    if (a->kind == VALUE_INT && b->kind == VALUE_INT)
        return (a->integer > b->integer) - (a->integer < b->integer);
    if (value_is_number(a) && value_is_number(b))
        return (value_as_double(a) > value_as_double(b)) -
               (value_as_double(a) < value_as_double(b));
    if (a->kind != b->kind)
        return strcmp(python_type(a), python_type(b));
    if (a->kind == VALUE_STRING || a->kind == VALUE_BYTES) {
        int order = memcmp(a->text, b->text, a->length < b->length ? a->length : b->length);
        return order ? order : (a->length > b->length) - (a->length < b->length);
    }
    if (a->kind != VALUE_TUPLE)
        return 0;
    for (size_t i = 0; i < a->count && i < b->count; i++) {
        int order = compare_values(a->items[i], b->items[i]);
        if (order)
            return order;
    }
    return (a->count > b->count) - (a->count < b->count);
}

static int compare_pairs(const void *left, const void *right) {
    const struct value *a = *(struct value *const *)left, *b = *(struct value *const *)right;
    int order = compare_values(a, b);
    return order ? order : (a->span.begin > b->span.begin) - (a->span.begin < b->span.begin);
}

struct value **sorted_dict_items(struct arena *arena, const struct value *dict) {
    struct value **items = arena_copy(arena, dict->items, dict->count * sizeof(struct value *));
    qsort(items, dict->count / 2, 2 * sizeof(struct value *), compare_pairs);
    return items;
}

static void add_container(struct text *out, const struct value *value, struct repr_style style,
                          size_t limit) {
    bool is_dict = value->kind == VALUE_DICT, is_list = value->kind == VALUE_LIST;
    struct value **items = is_dict ? sorted_dict_items(out->arena, value) : value->items;
    text_add(out, is_dict ? "{" : is_list ? "[" : "(");
    for (size_t i = 0; i < value->count && out->length <= limit; i++) {
        text_add(out, i == 0 ? "" : is_dict && i % 2 ? ": " : ", ");
        add_repr_up_to(out, items[i], style, limit);
    }
    text_add(out, is_dict ? "}" : is_list ? "]" : value->count == 1 ? ",)" : ")");
}

static void add_reference(struct text *out, const struct reference *reference,
                          struct repr_style style) {
    if (reference->target == &gin_macro && reference->is_call) {
        text_printf(out, "%%%s", reference->scope);
        return;
    }
    const char *selector =
        style.selectors ? map_get(style.selectors, reference->target->name) : reference->selector;
    text_printf(out, "@%s%s%s%s", reference->scope, *reference->scope ? "/" : "", selector,
                reference->is_call ? "()" : "");
}

void add_repr_up_to(struct text *out, const struct value *value, struct repr_style style,
                    size_t limit) {
    value = value_unraw(value);
    switch (value->kind) {
    case VALUE_NONE:
        text_add(out, "None");
        break;
    case VALUE_BOOL:
        text_add(out, value->integer ? "True" : "False");
        break;
    case VALUE_INT:
        text_printf(out, "%" PRId64, value->integer);
        break;
    case VALUE_FLOAT:
        if (isinf(value->real)) /* Python's `inf` would not parse back */
            text_add(out, value->real < 0 ? "-1e999" : "1e999");
        else
            text_add_real(out, value->real, false);
        break;
    case VALUE_STRING:
    case VALUE_BYTES:
        add_quoted(out, value->text, value->length > limit ? limit : value->length,
                   value->kind == VALUE_BYTES);
        break;
    case VALUE_MACRO:
        text_printf(out, "%%%s", value->text);
        break;
    case VALUE_REFERENCE:
        add_reference(out, value->reference, style);
        break;
    case VALUE_OBJECT:
        text_printf(out, "@%s()", value->object->configurable->name);
        break;
    default:
        add_container(out, value, style, limit);
    }
}

void add_repr(struct text *out, const struct value *value, struct repr_style style) {
    add_repr_up_to(out, value, style, SIZE_MAX);
}

const char *brief_repr(struct arena *arena, const struct value *value) {
    enum { LONGEST = 60 };
    struct text out = {.arena = arena};
    add_repr_up_to(&out, value, (struct repr_style){0}, LONGEST);
    if (out.length > LONGEST) {
        for (out.length = LONGEST; (out.data[out.length] & 0xC0) == 0x80; out.length--)
            continue;
        text_add(&out, "...");
    }
    return out.data;
}
