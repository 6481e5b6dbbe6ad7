/* The tables and entry points of struct ginc_program. */
#include "targets/data.h"

#define ENTRY(name) MEMBER_OF(struct ginc_entry, name)

static const char *const count_names[GINC_COUNT_KINDS] = {
    "GINC_FIXED", "GINC_EXAMPLES", "GINC_TOKENS", "GINC_DISTINCT_TOKENS", "GINC_SCORED"};
static const char *const output_names[GINC_OUTPUT_KINDS] = {
    "GINC_LOSSES",  "GINC_SCORED_LOSSES", "GINC_LOGITS",
    "GINC_GUESSES", "GINC_LEARNING_RATE", "GINC_LOSS_SCALE"};

/* Element `index` of a member that is an array of `count`. */
static struct member element(struct arena *arena, struct member array, size_t count, size_t index,
                             const char *const *index_names) {
    size_t size = array.size / count;
    return (struct member){arena_printf(arena, "%s[%s]", array.name, index_names[index]),
                           array.offset + index * size, size};
}

static void put_by_count(struct data_writer *w, struct member array, const size_t *values) {
    for (size_t i = 0; i < GINC_COUNT_KINDS; i++)
        put_unsigned(w, element(w->arena, array, GINC_COUNT_KINDS, i, count_names), values[i]);
}

static void write_entry(struct data_writer *w, const struct printed_program *program,
                        struct member member, enum entry_kind kind) {
    const struct entry *entry = &program->loops->entries[kind];
    if (entry->calls.count == 0)
        return;
    w->begin(w, member, (struct aggregate){0});
    write_calls(w, program, kind);
    put_by_count(w, ENTRY(max_counts), entry->max_counts);
    put_by_count(w, ENTRY(scratch), entry->scratch);
    for (size_t i = 0; i < GINC_OUTPUT_KINDS; i++)
        put_tensors(w, element(w->arena, ENTRY(outputs), GINC_OUTPUT_KINDS, i, output_names),
                    &entry->outputs[i]);
    w->end(w);
}

void write_program(struct data_writer *w, const struct printed_program *program) {
    const struct loop_program *loops = program->loops;
    write_tensors(w, program);
    put_unsigned(w, PROGRAM(weight_bytes), loops->weight_bytes);
    put_unsigned(w, PROGRAM(gradient_bytes), loops->gradient_bytes);
    put_unsigned(w, PROGRAM(state_bytes), loops->state_bytes);
    write_entry(w, program, PROGRAM(init), ENTRY_INIT);
    write_entry(w, program, PROGRAM(forward), ENTRY_FORWARD);
    write_entry(w, program, PROGRAM(gradient), ENTRY_GRADIENT);
    write_entry(w, program, PROGRAM(update), ENTRY_UPDATE);
    write_settings(w, program);
}
