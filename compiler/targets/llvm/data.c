/* The program's constant data as LLVM IR. A table's row is an array of 64-bit words, filled at the
 * offsets that ginc's own C compiler gave the members, so no struct is declared a second time. */
#include "targets/data.h"
#include "targets/llvm/text.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

_Static_assert(sizeof(void *) == sizeof(uint64_t), "a pointer must fill a word");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a narrow integer is its low bytes");

/* A global in the making. The program is one too, of a single row. */
struct table {
    struct member member;
    struct aggregate aggregate;
    size_t words, rows; /* a row of 4 bytes is one word of 32 bits */
    uint64_t *row;
    const char **addresses; /* by word: the global that it points to, after its type; or null */
    const char *comment;    /* of the row */
    struct text text;
};

struct frame {
    struct table *table;
    size_t offset; /* in the row */
    enum { IS_TABLE, IS_ROW, IS_INNER_STRUCT } role;
};

struct llvm_writer {
    struct data_writer base;
    struct llvm_names *names;
    const char *compiler;
    LIST(struct frame) frames;
    struct text globals, strings;
    struct map string_addresses, runtime_addresses;
    size_t last_rows;
};

static struct frame top(const struct llvm_writer *writer) {
    return writer->frames.items[writer->frames.count - 1];
}

static struct table *table_create(struct arena *arena, struct member member,
                                  struct aggregate aggregate) {
    size_t words = (aggregate.row_bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    assert(aggregate.row_bytes == sizeof(uint32_t) || aggregate.row_bytes % sizeof(uint64_t) == 0);
    struct table table = {.member = member,
                          .aggregate = aggregate,
                          .words = words,
                          .row = NEW_ARRAY(arena, uint64_t, words),
                          .addresses = NEW_ARRAY(arena, const char *, words),
                          .text = {.arena = arena}};
    return arena_copy(arena, &table, sizeof table);
}

static void add_comment(struct text *out, const char *indent, const char *comment) {
    for (const char *line = comment; line && *line; line += *line == '\n') {
        size_t length = strcspn(line, "\n");
        text_printf(out, "%s; ", indent);
        add_comment_text(out, line, length);
        text_add(out, "\n");
        line += length;
    }
}

static const char *word_type(const struct table *table) {
    return table->aggregate.row_bytes == sizeof(uint32_t) ? "i32" : "i64";
}

static void finish_row(struct table *table) {
    struct text *out = &table->text;
    text_add(out, table->rows++ ? ",\n" : "");
    add_comment(out, "  ", table->comment);
    text_printf(out, "  [%zu x %s] [", table->words, word_type(table));
    for (size_t i = 0; i < table->words; i++) {
        text_printf(out, i ? ", %s " : "%s ", word_type(table));
        if (table->addresses[i])
            text_printf(out, "ptrtoint (%s to i64)", table->addresses[i]);
        else
            text_printf(out, "%" PRId64, (int64_t)table->row[i]);
        table->row[i] = 0;
        table->addresses[i] = NULL;
    }
    text_add(out, "]");
    table->comment = NULL;
}

/* Returns its address. */
static const char *define_table(struct llvm_writer *writer, const struct table *table,
                                const char *name) {
    struct text *out = &writer->globals;
    const char *type =
        arena_printf(out->arena, "[%zu x [%zu x %s]]", table->rows, table->words, word_type(table));
    text_add(out, "\n");
    add_comment(out, "", table->aggregate.comment);
    text_printf(out, "@%s = internal constant %s [\n", name, type);
    text_add(out, text_string(&table->text));
    text_add(out, "\n], align 8\n");
    return arena_printf(out->arena, "%s* @%s", type, name);
}

static const char *define_bytes(struct llvm_writer *writer, const char *name, const char *bytes,
                                size_t count) {
    struct text *out = &writer->strings;
    text_printf(out, "@%s = private constant [%zu x i8] c\"", name, count + 1);
    for (size_t i = 0; i < count; i++) {
        unsigned char c = (unsigned char)bytes[i];
        if (c >= ' ' && c <= '~' && c != '"' && c != '\\')
            text_add_bytes(out, &bytes[i], 1);
        else
            text_add_bytes(
                out, (char[]){'\\', "0123456789ABCDEF"[c >> 4], "0123456789ABCDEF"[c & 15]}, 3);
    }
    text_add(out, "\\00\", align 1\n");
    return arena_printf(out->arena, "[%zu x i8]* @%s", count + 1, name);
}

static const char *string_address(struct llvm_writer *writer, const char *text) {
    void **slot = map_slot(&writer->string_addresses, text);
    if (!*slot)
        *slot = (void *)define_bytes(
            writer, arena_printf(writer->base.arena, "s.%zu", writer->string_addresses.count), text,
            strlen(text));
    return *slot;
}

static const char *runtime_address(struct llvm_writer *writer, const char *name) {
    void **slot = map_slot(&writer->runtime_addresses, name);
    if (!*slot) {
        text_printf(&writer->globals, "\n@ginc_%s = external constant i8\n", name);
        *slot = arena_printf(writer->base.arena, "i8* @ginc_%s", name);
    }
    return *slot;
}

/* Null for a datum that is no pointer. */
static const char *address_of(struct llvm_writer *writer, struct datum datum) {
    switch (datum.kind) {
    case DATUM_STRING:
        return string_address(writer, datum.text);
    case DATUM_COMPILER:
        return string_address(writer, writer->compiler);
    case DATUM_LONG_TEXT:
        return define_bytes(writer, namer_take(&writer->names->globals, datum.name), datum.text,
                            datum.count);
    case DATUM_RUNTIME:
        return runtime_address(writer, datum.name);
    case DATUM_LOOP:
        return arena_printf(
            writer->base.arena, LLVM_LOOP_TYPE "* @%s",
            (const char *)map_get_bytes(&writer->names->loops, &datum.loop, sizeof(void *)));
    case DATUM_INTEGER:
    case DATUM_REAL:
    case DATUM_TENSORS:
    case DATUM_LENGTH:
        break;
    }
    return NULL;
}

static void put(struct data_writer *base, struct member member, struct datum datum) {
    struct llvm_writer *writer = (struct llvm_writer *)base;
    struct frame frame = top(writer);
    size_t offset = frame.offset + member.offset;
    size_t size = frame.role == IS_TABLE ? frame.table->aggregate.row_bytes : member.size;
    char *place = (char *)frame.table->row + offset;
    const char *address = address_of(writer, datum);
    if (address)
        frame.table->addresses[offset / sizeof(uint64_t)] = address;
    else if (datum.kind == DATUM_TENSORS)
        memcpy(place, datum.ids, datum.count * sizeof *datum.ids);
    else if (datum.kind == DATUM_LENGTH)
        memcpy(place, &writer->last_rows, size);
    else if (datum.kind == DATUM_INTEGER)
        memcpy(place, &datum.integer, size);
    else
        memcpy(place, size == sizeof(float) ? (void *)&(float){(float)datum.real} : &datum.real,
               size);
    if (frame.role == IS_TABLE)
        finish_row(frame.table);
}

static void begin(struct data_writer *base, struct member member, struct aggregate aggregate) {
    struct llvm_writer *writer = (struct llvm_writer *)base;
    struct frame outer = top(writer);
    struct frame frame = {
        .table = outer.table, .offset = outer.offset + member.offset, .role = IS_INNER_STRUCT};
    if (aggregate.table_name) {
        frame = (struct frame){table_create(base->arena, member, aggregate), .role = IS_TABLE};
    } else if (outer.role == IS_TABLE) {
        frame.role = IS_ROW;
        frame.table->comment = aggregate.comment;
    }
    PUSH(base->arena, writer->frames, frame);
}

static void end(struct data_writer *base) {
    struct llvm_writer *writer = (struct llvm_writer *)base;
    struct frame frame = top(writer);
    struct table *table = frame.table;
    writer->frames.count--;
    if (frame.role == IS_ROW)
        finish_row(table);
    if (frame.role != IS_TABLE)
        return;
    struct frame outer = top(writer);
    outer.table->addresses[(outer.offset + table->member.offset) / sizeof(uint64_t)] = define_table(
        writer, table, namer_take(&writer->names->globals, table->aggregate.table_name));
    writer->last_rows = table->rows;
}

const char *print_llvm_data(const struct printed_program *program, struct llvm_names *names,
                            const char *compiler) {
    struct arena *arena = names->loops.arena;
    struct llvm_writer writer = {.base = {.arena = arena, .put = put, .begin = begin, .end = end},
                                 .names = names,
                                 .compiler = compiler,
                                 .globals = {.arena = arena},
                                 .strings = {.arena = arena},
                                 .string_addresses = {.arena = arena},
                                 .runtime_addresses = {.arena = arena}};
    struct table *root = table_create(arena, NEXT_ROW, TABLE("program", struct ginc_program, NULL));
    PUSH(arena, writer.frames, (struct frame){root, .role = IS_ROW});
    write_program(&writer.base, program);
    finish_row(root);
    define_table(&writer, root, "program");
    text_add(&writer.globals, "\n");
    text_add(&writer.globals, writer.strings.data);
    return writer.globals.data;
}
