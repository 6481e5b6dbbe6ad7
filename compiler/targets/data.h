/* data.h: the constant data of a program, which is struct ginc_program and all that it points to.
 * The *_data.c files describe it once, member by member, to a writer for some
 * language. So a new member needs one line there, usually a PUT, and reaches every printer. */
#pragma once

#include "targets/printer.h"

/* A place in the struct that is being written. With no name, it is a table's next row. */
struct member {
    const char *name; /* as C designates it, such as "options.heads" */
    size_t offset, size;
    bool is_positional; /* it follows the last one written, so C needs no name for it */
    bool starts_line;   /* within a row */
};

#define MEMBER_OF(type, path)                                                                      \
    ((struct member){#path, .offset = offsetof(type, path), .size = sizeof((type *)0)->path})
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
    const struct op *op; /* whose operands they are; may be null */
    size_t count;        /* of the ids, or of a long text's bytes */
    const struct loop *loop;
};

/* A struct, or a member that points to a table. */
struct aggregate {
    const char *comment;       /* may be null, or have several lines */
    const char *heading;       /* of the rows from this one on; may be null */
    const char *label;         /* a new name for the row's index; may be null */
    const ginc_id *tensor;     /* or that index, as a tensor's id */
    const struct entry *entry; /* whose calls the table holds; may be null */
    bool is_row;               /* a struct that holds no aggregate, and is best read as one line */
    const char *table_name, *row_type; /* null for a struct */
    size_t row_bytes;
};

#define TABLE(name, type, comment_)                                                                \
    ((struct aggregate){.comment = (comment_),                                                     \
                        .table_name = (name),                                                      \
                        .row_type = #type,                                                         \
                        .row_bytes = sizeof(type)})

/* Each language's writer has this as its first member. What it is not given is zero. */
struct data_writer {
    struct arena *arena;
    void (*put)(struct data_writer *writer, struct member member, struct datum datum);
    void (*begin)(struct data_writer *writer, struct member member, struct aggregate aggregate);
    void (*end)(struct data_writer *writer);
};

/* program_data.c: writes the members of struct ginc_program. */
void write_program(struct data_writer *writer, const struct printed_program *program);
/* These write an index, which C spells by name. */
void put_dim(struct data_writer *w, struct member member, const struct loop_program *program,
             size_t index);
void put_input(struct data_writer *w, struct member member, const struct loop_program *program,
               size_t index);
void put_dtype(struct data_writer *w, struct member member, enum ginc_dtype dtype);
/* model_data.c */
void write_tensors(struct data_writer *w, const struct loop_program *program);
void write_calls(struct data_writer *w, const struct printed_program *program,
                 const struct entry *entry);
/* settings_data.c: the members that are not about the graphs. */
void write_settings(struct data_writer *writer, const struct printed_program *program);

/* data.c. These leave out a value that is zero or null, unless its place is given by order. */
#define NEXT_ROW ((struct member){0})
struct member positional(struct member member);
struct member on_new_line(struct member member);
void put_flag(struct data_writer *writer, struct member member, bool value);
void put_unsigned(struct data_writer *writer, struct member member, uint64_t value);
void put_signed(struct data_writer *writer, struct member member, int64_t value);
void put_real(struct data_writer *writer, struct member member, double value);
void put_string(struct data_writer *writer, struct member member, const char *text);
void put_spelled(struct data_writer *writer, struct member member, uint64_t value,
                 const char *spelling);
/* Even if it is zero. */
void put_always(struct data_writer *writer, struct member member, uint64_t value,
                const char *spelling);
/* The ids end with a zero, or with the member. */
void put_tensors(struct data_writer *writer, struct member member, const ginc_id *ids);
void put_operands(struct data_writer *writer, struct member member, const ginc_id *ids,
                  const struct op *op);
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
