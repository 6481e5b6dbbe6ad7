#include "targets/data.h"

static void put(struct data_writer *writer, struct member member, bool is_zero,
                struct datum datum) {
    if (!is_zero || member.is_positional || !member.name)
        writer->put(writer, member, datum);
}

struct member positional(struct member member) {
    member.is_positional = true;
    return member;
}

struct member on_new_line(struct member member) {
    member.starts_line = true;
    return member;
}

void put_always(struct data_writer *writer, struct member member, uint64_t value,
                const char *spelling) {
    writer->put(writer, member, (struct datum){DATUM_INTEGER, value, .name = spelling});
}

void put_spelled(struct data_writer *writer, struct member member, uint64_t value,
                 const char *spelling) {
    put(writer, member, !value, (struct datum){DATUM_INTEGER, value, .name = spelling});
}

void put_flag(struct data_writer *writer, struct member member, bool value) {
    put_spelled(writer, member, value, value ? "true" : "false");
}

void put_unsigned(struct data_writer *writer, struct member member, uint64_t value) {
    put_spelled(writer, member, value, NULL);
}

void put_signed(struct data_writer *writer, struct member member, int64_t value) {
    put_spelled(writer, member, (uint64_t)value,
                value < 0 ? arena_printf(writer->arena, "%lld", (long long)value) : NULL);
}

void put_real(struct data_writer *writer, struct member member, double value) {
    put(writer, member, !value, (struct datum){DATUM_REAL, .real = value});
}

void put_string(struct data_writer *writer, struct member member, const char *text) {
    put(writer, member, !text, (struct datum){text ? DATUM_STRING : DATUM_INTEGER, .text = text});
}

void put_tensors(struct data_writer *writer, struct member member, const ginc_id *ids) {
    put_operands(writer, member, ids, NULL);
}

void put_operands(struct data_writer *writer, struct member member, const ginc_id *ids,
                  const struct op *op) {
    size_t count = 1;
    while (count < member.size / sizeof *ids && ids[count])
        count++;
    put(writer, member, !*ids, (struct datum){DATUM_TENSORS, .ids = ids, .op = op, .count = count});
}

void put_runtime(struct data_writer *writer, struct member member, const char *name) {
    put(writer, member, !name, (struct datum){name ? DATUM_RUNTIME : DATUM_INTEGER, .name = name});
}

void put_long_text(struct data_writer *writer, struct member member, const char *name,
                   const char *bytes, size_t count) {
    put(writer, member, false,
        (struct datum){DATUM_LONG_TEXT, .name = name, .text = bytes, .count = count});
}

void end_table(struct data_writer *writer, struct member length) {
    writer->end(writer);
    writer->put(writer, length, (struct datum){DATUM_LENGTH});
}
