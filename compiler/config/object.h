/* object.h: one call of a configurable, with its checked arguments. The same scope and configurable
 * always give the same arguments, so there is one object for each pair. Asking for a parameter that
 * the configurable lacks is a fault in ginc, and aborts. */
#pragma once

#include "config/config.h"

struct argument {
    struct value *value;           /* evaluated, and of the parameter's type */
    struct value *written;         /* what the operative config shows */
    const struct binding *binding; /* null for a default */
    bool is_inferred;
    const char *shorthand; /* the name, such as 'adamw', that stood for the value; or null */
};

struct object {
    const struct configurable *configurable;
    const char *scope;
    struct span span;              /* the first reference to it; no place if that was a default */
    struct argument *arguments;    /* by parameter */
    struct value *result;          /* null while it is being evaluated, and after an error */
    struct object *caller;         /* while it is being evaluated */
    struct object *constructed;    /* what a singleton called */
    LIST(struct object *) implied; /* what it calls itself, as Python would; see evaluate.h */
    bool is_active;
};

struct value *arg(const struct object *object, const char *name);
bool arg_is_none(const struct object *object, const char *name);
/* None reads as 0 or null. */
int64_t arg_int(const struct object *object, const char *name);
size_t arg_size(const struct object *object, const char *name);
double arg_real(const struct object *object, const char *name);
const char *arg_string(const struct object *object, const char *name);
struct object *arg_object(const struct object *object, const char *name);
/* A list's items; a lone value as a list of one; None as a list of none. */
value_list arg_items(struct arena *arena, const struct object *object, const char *name);

/* Where the value was given, or else where the object was. */
struct span arg_span(const struct object *object, const char *name);
const char *arg_shorthand(const struct object *object, const char *name);
bool arg_is_bound(const struct object *object, const char *name);
/* Settles an argument that was left open. The operative config then shows `value`. */
struct argument *infer_arg(struct object *object, const char *name, struct value *value);
