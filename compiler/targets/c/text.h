/* c_text.h: the pieces of C text that the printer's files share. Users' text enters C through these
 * alone, so it stays text. */
#pragma once

#include "loops/program.h"
#include "support/text.h"

/* Copies a template, with each ${name} replaced. `fields` is name, value, name, value, ..., null.
 */
void add_template(struct text *out, const char *template_name, const char *const *fields);

/* A string literal, or NULL. */
void add_c_string(struct text *out, const char *text);
/* Indented literals, one after another, none much longer than a line. `bytes` must be followed by a
 * NUL. */
const char *c_long_bytes(struct arena *arena, const char *bytes, size_t count);
/* Safe inside a block comment. */
void add_comment_text(struct text *out, const char *text, size_t length);
/* "file:line", or null if there is no place. */
const char *place_text(struct arena *arena, struct span span);

/* Hands out identifiers that differ from each other, from C's words and from the outer scope's. */
struct namer {
    struct map taken;
    const struct namer *outer;
};

struct namer namer_create(struct arena *arena, const struct namer *outer);
bool is_name_taken(const struct namer *namer, const char *name);
const char *namer_take(struct namer *namer, const char *wanted);

/* c_loops.c */
void print_routines(struct text *out, const struct loop_program *program, struct namer *namer);
void print_loop(struct text *out, const struct loop *loop, const char *name,
                const struct namer *routines, bool is_cuda);
/* The columns that each of a GPU's threads takes. */
size_t thread_width(const struct loop *loop);

/* c_data.c */
struct c_names {
    struct namer globals;
    const char **tensors; /* by id */
    struct map loops;     /* by the loop's own address */
};

struct c_data {
    const char *tables, *members; /* of struct ginc_program */
    const char *long_texts;       /* the tables declare them, so they may come last */
};

struct printed_program;
struct c_data print_c_data(const struct printed_program *program, struct c_names *names);
