/* data.h: the constant data of a program, which is struct ginc_program and all that it points to.
 * program_data.c and settings_data.c describe it once, member by member, to a writer for some
 * language. So a new member needs one line there, usually a PUT, and reaches every printer. */
#pragma once

#include "targets/printer.h"

/* A place in the struct that is being written. With no name, it is a table's next row. */
struct member {
    const char *name; /* as C designates it, such as "options.heads" */
    size_t offset, size;
    bool is_positional; /* it follows the last one written, so C needs no name for it */
};

#define MEMBER_OF(type, name)                                                                      \
    ((struct member){#name, offsetof(type, name), sizeof((type *)0)->name})
#define MEMBER(owner, name) MEMBER_OF(__typeof__(*(owner)), name)
#define PROGRAM(name) MEMBER_OF(struct ginc_program, name)

enum datum_kind {
    DATUM_INTEGER,
    DATUM_REAL,
    DATUM_TENSORS, /* an id, or an array of them */
    DATUM_LENGTH,  /* of the table that has just ended */
    /* The rest are pointers. */
    DATUM_STRING,
    DATUM_LONG_TEXT,
    DATUM_COMPILER, /* a string that names whatever compiles the file */
    DATUM_RUNTIME,  /* to the runtime's ginc_NAME */
    DATUM_LOOP,
};

struct datum {
    enum datum_kind kind;
    uint64_t integer;
    double real;
    const char *name; /* of a long text or the runtime's object; or how C spells an integer */
    const char *text;
    const ginc_id *ids;
    size_t count; /* of the ids, or of a long text's bytes */
    const struct loop *loop;
};

/* A struct, or a member that points to a table. */
struct aggregate {
    const char *comment; /* may be null */
    bool is_row;         /* a struct that holds no aggregate, and is best read as one line */
    const char *table_name, *row_type; /* null for a struct */
    size_t row_bytes;
};

/* LLVM IR holds a row as whole words, so any other size is an error when compiling ginc. */
#define TABLE(name, type, comment)                                                                 \
    ((struct aggregate){comment, false, name, #type,                                               \
                        sizeof(char[sizeof(type) % 8 ? -1 : (int)sizeof(type)])})

/* Each language's writer has this as its first member. What it is not given is zero. */
struct data_writer {
    struct arena *arena;
    void (*put)(struct data_writer *writer, struct member member, struct datum datum);
    void (*begin)(struct data_writer *writer, struct member member, struct aggregate aggregate);
    void (*end)(struct data_writer *writer);
};

/* program_data.c: writes the members of struct ginc_program. */
void write_program(struct data_writer *writer, const struct printed_program *program);
/* settings_data.c: those of them that are not about the graphs. */
void write_settings(struct data_writer *writer, const struct printed_program *program);
/* arguments.c */
void write_arguments(struct data_writer *writer, const struct object *root);

/* data.c. These leave out a value that is zero or null, unless its place is given by order. */
#define NEXT_ROW ((struct member){0})
struct member positional(struct member member);
void put_flag(struct data_writer *writer, struct member member, bool value);
void put_unsigned(struct data_writer *writer, struct member member, uint64_t value);
void put_signed(struct data_writer *writer, struct member member, int64_t value);
void put_real(struct data_writer *writer, struct member member, double value);
void put_string(struct data_writer *writer, struct member member, const char *text);
void put_spelled(struct data_writer *writer, struct member member, uint64_t value,
                 const char *spelling);
/* The ids end with a zero, or with the member. */
void put_tensors(struct data_writer *writer, struct member member, const ginc_id *ids);
void put_runtime(struct data_writer *writer, struct member member, const char *name);
/* `bytes` must be followed by a NUL. */
void put_long_text(struct data_writer *writer, struct member member, const char *name,
                   const char *bytes, size_t count);
/* Ends a table, and sets the member that holds its length. */
void end_table(struct data_writer *writer, struct member length);

// clang-format off
/* Writes owner->name, which is a flag, a number or a string. */
#define PUT(writer, owner, name)                                                                   \
    _Generic((owner)->name, bool: put_flag, float: put_real, double: put_real,                     \
             const char *: put_string, int32_t: put_signed, int64_t: put_signed,                   \
             default: put_unsigned)(writer, MEMBER(owner, name), (owner)->name)
// clang-format on
/* model_data.c */
void write_tensors(struct data_writer *w, const struct printed_program *program);
void write_calls(struct data_writer *w, const struct printed_program *program,
                 enum entry_kind kind);
