/* The functions that stand in for gin's missing operators. They follow Python, as T5X's do. */
#include "config/evaluate.h"
#include "config/repr.h"
#include "library/library.h"
#include "support/config_limits.h"

#include <string.h>

enum { MAX_PIECES = MAX_VALUE_BYTES / 64 }; /* a piece takes about that much, however short */

static struct value *fail_operands(struct diag *diag, const struct object *call,
                                   const struct value *a, const struct value *b) {
    diag_error(diag, call->span, "%s cannot combine %s and %s", call->configurable->name,
               brief_repr(diag->arena, a), brief_repr(diag->arena, b));
    return NULL;
}

static struct value *arithmetic(struct diag *diag, const struct object *call, const struct value *a,
                                const struct value *b, bool multiplies) {
    if (!value_is_number(a) || !value_is_number(b))
        return fail_operands(diag, call, a, b);
    if (a->kind == VALUE_FLOAT || b->kind == VALUE_FLOAT) {
        double x = value_as_double(a), y = value_as_double(b);
        return value_float(diag->arena, multiplies ? x * y : x + y, call->span);
    }
    int64_t result;
    if (multiplies ? !__builtin_mul_overflow(a->integer, b->integer, &result)
                   : !__builtin_add_overflow(a->integer, b->integer, &result))
        return value_int(diag->arena, result, call->span);
    diag_error(diag, call->span, "the result of %s does not fit in 64 bits",
               call->configurable->name);
    return NULL;
}

static void *concatenate(struct arena *arena, const void *a, size_t a_bytes, const void *b,
                         size_t b_bytes) {
    char *both = arena_alloc(arena, a_bytes + b_bytes + 1);
    if (a_bytes)
        memcpy(both, a, a_bytes);
    if (b_bytes)
        memcpy(both + a_bytes, b, b_bytes);
    return both;
}

static struct value *compute_sum(struct diag *diag, struct object *call) {
    struct value *a = arg(call, "var1"), *b = arg(call, "var2");
    bool joins_text = value_unraw(a)->kind == VALUE_STRING || value_unraw(b)->kind == VALUE_STRING;
    if (!(a = settle_raw(diag, a, joins_text)) || !(b = settle_raw(diag, b, joins_text)))
        return NULL;
    if (a->kind == b->kind && (a->kind == VALUE_STRING || a->kind == VALUE_BYTES))
        return value_text(diag->arena, a->kind,
                          concatenate(diag->arena, a->text, a->length, b->text, b->length),
                          a->length + b->length, call->span);
    if (a->kind == b->kind && value_is_sequence(a))
        return value_container(diag->arena, a->kind,
                               concatenate(diag->arena, a->items, a->count * sizeof(struct value *),
                                           b->items, b->count * sizeof(struct value *)),
                               a->count + b->count, call->span);
    return arithmetic(diag, call, a, b, false);
}

static struct value *compute_product(struct diag *diag, struct object *call) {
    return arithmetic(diag, call, arg(call, "var1"), arg(call, "var2"), true);
}

static struct value *compute_bool(struct diag *diag, struct object *call) {
    const struct value *value = settle_raw(diag, arg(call, "var1"), false);
    if (!value)
        return NULL;
    bool truth = value->kind != VALUE_NONE;
    if (value_is_number(value))
        truth = value_as_double(value) != 0;
    else if (value->kind == VALUE_STRING || value->kind == VALUE_BYTES)
        truth = value->length > 0;
    else if (value_is_container(value))
        truth = value->count > 0;
    return value_bool(diag->arena, truth, call->span);
}

/* Steps over white space, or over everything else. */
static const char *skip(const char *at, bool spaces) {
    for (const char *next = at; *at && is_python_space(next_code_point(&next)) == spaces;)
        at = next;
    return at;
}

static struct value *compute_split(struct diag *diag, struct object *call) {
    const char *rest = arg_string(call, "text"), *separator = arg_string(call, "separator");
    if (separator && !*separator) {
        diag_error(diag, arg_span(call, "separator"), "string_split_fn.separator cannot be empty");
        return NULL;
    }
    value_list pieces = {0};
    for (int64_t splits_left = arg_int(call, "maxsplit");; splits_left -= splits_left > 0) {
        if (!separator && !*(rest = skip(rest, true)))
            break;
        const char *end = !splits_left ? NULL
                          : separator  ? strstr(rest, separator)
                                       : skip(rest, false);
        size_t length = end ? (size_t)(end - rest) : strlen(rest);
        if (pieces.count == MAX_PIECES) {
            diag_error(diag, call->span, "this value is larger than the limit of %d MiB",
                       MAX_VALUE_BYTES >> 20);
            return NULL;
        }
        PUSH(diag->arena, pieces,
             value_string(diag->arena, arena_copy(diag->arena, rest, length), call->span));
        if (!end)
            break;
        rest = end + (separator ? strlen(separator) : 0);
    }
    if (arg_is_none(call, "index"))
        return value_container(diag->arena, VALUE_LIST, pieces.items, pieces.count, call->span);
    int64_t index = arg_int(call, "index"), count = (int64_t)pieces.count;
    if (index >= -count && index < count && count > 0)
        return pieces.items[index < 0 ? index + count : index];
    diag_error(diag, arg_span(call, "index"),
               "string_split_fn.index is out of range: there are %zu pieces", pieces.count);
    return NULL;
}

const struct configurable sum_fn = {
    .name = "sum_fn",
    .other_module = "t5x.gin_utils",
    .type = TYPE_ANY,
    .compute = compute_sum,
    .doc = "Adds two numbers, or joins two strings, lists or tuples.",
    .params =
        (const struct param[]){
            {"var1", TYPE_ANY, NULL, .doc = "The left side."},
            {"var2", TYPE_ANY, NULL, .doc = "The right side."},
            {0},
        },
};

const struct configurable product_fn = {
    .name = "product_fn",
    .type = TYPE_ANY,
    .compute = compute_product,
    .doc = "Multiplies two numbers. Two integers give an integer.",
    .params =
        (const struct param[]){
            {"var1", TYPE_FLOAT, NULL, .doc = "The left side."},
            {"var2", TYPE_FLOAT, NULL, .doc = "The right side."},
            {0},
        },
};

const struct configurable bool_fn = {
    .name = "bool_fn",
    .other_module = "t5x.gin_utils",
    .type = TYPE_ANY,
    .compute = compute_bool,
    .doc = "False for None, zero and whatever is empty; otherwise True, even for `'False'`.",
    .params = (const struct param[]){{"var1", TYPE_ANY, NULL, .doc = "The value to test."}, {0}},
};

const struct configurable string_split_fn = {
    .name = "string_split_fn",
    .other_module = "t5x.gin_utils",
    .type = TYPE_ANY,
    .compute = compute_split,
    .doc = "Splits a string into a list, or picks one piece of it.",
    .params =
        (const struct param[]){
            {"text", TYPE_STRING, NULL, .doc = "The string to split."},
            {"separator", TYPE_STRING | TYPE_NONE, NULL, .doc = "None splits at white space."},
            {"maxsplit", TYPE_INT, "-1", .doc = "The most splits to make; no limit if negative."},
            {"index", TYPE_INT | TYPE_NONE, "None",
             .doc = "The piece to pick, counted from the end if negative. None gives the list."},
            {0},
        },
};
