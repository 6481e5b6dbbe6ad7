/* The program's constant data as C initialisers. Each table is an array of its own. */
#include "targets/data.h"
#include "targets/c/text.h"

#include <inttypes.h>
#include <string.h>

struct frame {
    struct member member;
    struct aggregate aggregate;
    struct text *out;
    size_t depth; /* of its members' indentation */
    bool has_members;
};

struct c_writer {
    struct data_writer base;
    struct c_names *names;
    LIST(struct frame) frames;
    struct text tables, long_texts, word;
    const char *last_table;
};

static struct frame *top(const struct c_writer *writer) {
    return &writer->frames.items[writer->frames.count - 1];
}

static struct text *start_word(struct c_writer *writer, struct member member) {
    writer->word.length = 0;
    text_add(&writer->word, "");
    if (member.name && !member.is_positional)
        text_printf(&writer->word, ".%s = ", member.name);
    return &writer->word;
}

/* A row breaks only between words, so never inside a string. */
static void finish_word(struct c_writer *writer) {
    struct frame *frame = top(writer);
    struct text *out = frame->out;
    if (!frame->aggregate.is_row) {
        text_repeat(out, ' ', 4 * frame->depth);
    } else if (frame->has_members) {
        const char *newline = memrchr(out->data, '\n', out->length);
        size_t column = out->length - (newline ? (size_t)(newline - out->data) + 1 : 0);
        text_add(out,
                 column + writer->word.length + strlen(", },") > LINE_WIDTH ? ",\n     " : ", ");
    }
    text_add(out, writer->word.data);
    text_add(out, frame->aggregate.is_row ? "" : ",\n");
    frame->has_members = true;
}

static void add_tensors(struct c_writer *writer, struct member member, struct datum datum) {
    bool is_array = member.size > sizeof(ginc_id);
    text_add(&writer->word, is_array ? "{" : "");
    for (size_t i = 0; i < datum.count; i++) {
        if (i) {
            finish_word(writer);
            start_word(writer, NEXT_ROW);
        }
        text_add(&writer->word, writer->names->tensors[datum.ids[i]]);
    }
    text_add(&writer->word, is_array ? "}" : "");
}

static const char *define_long_text(struct c_writer *writer, struct datum datum) {
    const char *name = namer_take(&writer->names->globals, datum.name);
    text_printf(&writer->tables, "%sextern const char %s[];\n",
                writer->long_texts.length ? "" : "\n", name);
    text_printf(&writer->long_texts, "\nconst char %s[] =\n", name);
    text_add(&writer->long_texts, c_long_bytes(writer->base.arena, datum.text, datum.count));
    text_add(&writer->long_texts, ";\n");
    return name;
}

static void put(struct data_writer *base, struct member member, struct datum datum) {
    struct c_writer *writer = (struct c_writer *)base;
    struct text *word = start_word(writer, member);
    bool is_float = (member.name ? member.size : top(writer)->aggregate.row_bytes) == sizeof(float);
    switch (datum.kind) {
    case DATUM_INTEGER:
        if (datum.name)
            text_add(word, datum.name);
        else
            text_printf(word, "%" PRIu64 "%s", datum.integer, datum.integer > INT64_MAX ? "u" : "");
        break;
    case DATUM_REAL:
        text_add_real(word, datum.real, is_float);
        text_add(word, is_float ? "f" : "");
        break;
    case DATUM_TENSORS:
        add_tensors(writer, member, datum);
        break;
    case DATUM_LENGTH:
        text_printf(word, "sizeof %s / sizeof %s[0]", writer->last_table, writer->last_table);
        break;
    case DATUM_STRING:
        add_c_string(word, datum.text);
        break;
    case DATUM_LONG_TEXT:
        text_add(word, define_long_text(writer, datum));
        break;
    case DATUM_COMPILER:
        text_add(word, "__VERSION__");
        break;
    case DATUM_RUNTIME:
        text_printf(word, "&ginc_%s", datum.name);
        break;
    case DATUM_LOOP:
        text_add(word, map_get_bytes(&writer->names->loops, &datum.loop, sizeof(void *)));
    }
    finish_word(writer);
}

static void add_comment(struct text *out, size_t depth, const char *comment) {
    if (!comment)
        return;
    text_repeat(out, ' ', 4 * depth);
    text_add(out, "/* ");
    add_comment_text(out, comment, strlen(comment));
    text_add(out, " */\n");
}

static void begin(struct data_writer *base, struct member member, struct aggregate aggregate) {
    struct c_writer *writer = (struct c_writer *)base;
    struct frame frame = {member, aggregate, top(writer)->out, top(writer)->depth + 1};
    if (aggregate.table_name) {
        frame.out = arena_copy(base->arena, &(struct text){base->arena}, sizeof(struct text));
        frame.depth = 1;
    } else {
        add_comment(frame.out, frame.depth - 1, aggregate.comment);
        text_repeat(frame.out, ' ', 4 * (frame.depth - 1));
        text_add(frame.out, start_word(writer, member)->data);
        text_add(frame.out, aggregate.is_row ? "{" : "{\n");
    }
    PUSH(base->arena, writer->frames, frame);
}

static void end(struct data_writer *base) {
    struct c_writer *writer = (struct c_writer *)base;
    struct frame frame = *top(writer);
    writer->frames.count--;
    if (!frame.aggregate.table_name) {
        text_repeat(frame.out, ' ', frame.aggregate.is_row ? 0 : 4 * (frame.depth - 1));
        text_add(frame.out, "},\n");
        return;
    }
    writer->last_table = namer_take(&writer->names->globals, frame.aggregate.table_name);
    text_add(&writer->tables, "\n");
    add_comment(&writer->tables, 0, frame.aggregate.comment);
    text_printf(&writer->tables, "static const %s %s[] = {\n", frame.aggregate.row_type,
                writer->last_table);
    text_add(&writer->tables, text_string(frame.out));
    text_add(&writer->tables, "};\n");
    text_add(start_word(writer, frame.member), writer->last_table);
    finish_word(writer);
}

struct c_data print_c_data(const struct printed_program *program, struct c_names *names) {
    struct arena *arena = names->loops.arena;
    struct text empty = {.arena = arena}, members = empty;
    struct c_writer writer = {
        {arena, put, begin, end}, names, .tables = empty, .long_texts = empty, .word = empty};
    PUSH(arena, writer.frames, (struct frame){.out = &members, .depth = 1});
    write_program(&writer.base, program);
    return (struct c_data){writer.tables.data, members.data, writer.long_texts.data};
}
