/* text.h: the pieces of C text that the printer's files share. Users' text enters C through these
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
/* Breaks a line of words to fit, and indents the rest. */
const char *wrapped_line(struct arena *arena, const char *line);
/* "file:line", or null if there is no place. */
const char *place_text(struct arena *arena, struct span span);

/* Hands out identifiers that differ from each other, from C's words and from the outer scope's. */
struct namer {
    struct map taken;
    const struct namer *outer;
};

struct namer namer_create(struct arena *arena, const struct namer *outer);
/* `words` each end with a space. */
void namer_reserve(struct namer *namer, const char *words);
bool is_name_taken(const struct namer *namer, const char *name);
const char *namer_take(struct namer *namer, const char *wanted);

/* What differs between C for a CPU and CUDA. */
struct c_dialect {
    const char *opening, *closing;       /* of the file */
    const char *code_template;           /* of all the loops */
    const char *loop_type, *loop_suffix; /* that declare a loop: "TYPE nameSUFFIX;" */
    const char *reserved_words;
    void (*print_loop)(struct text *out, const struct loop *loop, const char *name,
                       const struct namer *globals);
    /* Makes a loop known to the tables. May be null. */
    void (*export_loop)(struct text *out, const struct loop *loop, const char *name);
};

/* loops.c */
extern const struct c_dialect plain_c;

/* scalars.c */
void print_routines(struct text *out, const struct loop_program *program, struct namer *namer);

/* data.c */
struct c_names {
    struct namer globals;
    const char **tensors; /* by id */
    struct map loops;     /* by the loop's own address */
};

struct section {
    const char *name, *doc, *text;
};
typedef LIST(struct section) section_list;

struct c_data {
    section_list entries;         /* each one's calls */
    const char *operands;         /* the enumerators that those use */
    const char *tables, *members; /* the rest of struct ginc_program */
    const char *long_texts;       /* the tables declare them, so they may come last */
};

struct printed_program;
struct c_data print_c_data(const struct printed_program *program, struct c_names *names);
