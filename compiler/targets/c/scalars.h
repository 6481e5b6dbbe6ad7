/* scalars.h: a loop's or a routine's arithmetic as C, for each dialect's printer of loops. A scalar
 * with a name, or with several uses, gets a line of its own, in the outermost loop where it can
 * stand. The rest are written where they are used. */
#pragma once

#include "targets/c/text.h"

enum level { ONCE, EACH_ROW, EACH_COLUMN, LEVELS };

struct term {
    const char *text;
    bool needs_brackets;
    enum level level;
};

struct body_printer {
    struct arena *arena;
    struct namer namer;
    struct term *terms; /* by id */
    struct text statements[LEVELS];
};

struct body_printer body_printer_create(struct arena *arena, const struct body *body,
                                        const struct namer *outer);
/* Sets the term of anything but an argument or a row's sum. */
void print_scalar(struct body_printer *printer, const struct scalar *scalar);
/* The scalar as an expression of its inputs' terms. */
struct term operation_term(const struct body_printer *printer, const struct scalar *scalar);
/* Gives its term a line, and leaves the name in its place. */
void declare_scalar(struct body_printer *printer, const struct scalar *scalar, const char *name);
const char *scalar_type_name(enum scalar_type type);

/* loops.c */
enum level level_of(enum access access);
const char *name_argument(struct body_printer *printer, const struct loop_arg *arg);
/* For the value that is loaded from it. */
const char *loaded_name(struct arena *arena, const struct scalar *scalar,
                        const struct loop_arg *arg);
const char *loop_comment(struct arena *arena, const struct loop *loop);
