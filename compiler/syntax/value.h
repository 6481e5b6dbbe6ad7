/* value.h: gin values, both as written and as evaluated. Evaluation replaces macros and calls, and
 * shares whatever it leaves alone, so a value never changes once its names are resolved. */
#pragma once

#include "support/diag.h"

enum value_kind {
    VALUE_NONE,
    VALUE_BOOL,
    VALUE_INT,
    VALUE_FLOAT,
    VALUE_STRING,
    VALUE_BYTES,
    VALUE_LIST,
    VALUE_TUPLE,
    VALUE_DICT,
    VALUE_REFERENCE,
    VALUE_MACRO,  /* as written only */
    VALUE_RAW,    /* from the command line, until a parameter's type settles what it is */
    VALUE_OBJECT, /* evaluated only: the result of calling a configurable */
};

struct reference {
    const char *scope, *selector;
    bool is_call;
    const struct configurable *target; /* null until resolved */
};

struct raw {
    struct value *as_string;
    struct value *as_gin;  /* null if the text is no gin value */
    struct value *settled; /* one of the two */
};

struct value {
    enum value_kind kind;
    uint16_t depth;     /* of nested containers */
    bool holds_objects; /* at any depth */
    struct span span;
    size_t bytes; /* what a copy that shared nothing would take */
    union {
        int64_t integer; /* a bool too */
        double real;
        struct { /* strings, bytes, a macro's name; NUL-terminated, but may hold NULs */
            const char *text;
            size_t length;
        };
        struct { /* a dict's items are key, value, key, value, ... */
            struct value **items;
            size_t count;
        };
        struct reference *reference;
        struct raw *raw;
        struct object *object;
    };
};

typedef LIST(struct value *) value_list;

struct value *value_new(struct arena *arena, enum value_kind kind, struct span span);
struct value *value_bool(struct arena *arena, bool truth, struct span span);
struct value *value_int(struct arena *arena, int64_t integer, struct span span);
struct value *value_float(struct arena *arena, double real, struct span span);
/* These keep `text` and `items` rather than copy them. */
struct value *value_text(struct arena *arena, enum value_kind kind, const char *text, size_t length,
                         struct span span);
struct value *value_string(struct arena *arena, const char *text, struct span span);
struct value *value_container(struct arena *arena, enum value_kind kind, struct value **items,
                              size_t count, struct span span);
/* Merges equal keys as Python does. Null, after an error, if a key holds a list or dict. */
struct value *value_dict(struct diag *diag, struct value **items, size_t count, struct span span);
struct value *value_reference(struct arena *arena, struct reference reference, struct span span);

bool value_is_number(const struct value *value); /* a bool is one, as in Python */
bool value_is_sequence(const struct value *value);
bool value_is_container(const struct value *value);
double value_as_double(const struct value *number);
/* What a raw value has been settled as, or else would most plainly be; any other value itself. */
struct value *value_unraw(const struct value *value);
/* "an integer", "a list", ... */
const char *value_kind_name(enum value_kind kind);
