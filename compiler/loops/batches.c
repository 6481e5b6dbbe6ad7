/* Puts an entry point's calls in an order in which like ones stand together, and marks each such
 * run as one launch. */
#include "loops/program.h"

#include <stdlib.h>

/* Calls of one level read nothing that another of them writes. */
struct place {
    size_t level, first_like, index;
};

struct tensor_levels {
    size_t after_write, after_use; /* the least level that a reader, or a writer, may have */
};

static size_t later(size_t a, size_t b) {
    return a > b ? a : b;
}

static bool is_written(const struct call *call, size_t place) {
    if (place < GINC_MAX_OPERANDS)
        return place < call->result_count;
    return call->loop->args.items[place - GINC_MAX_OPERANDS].stored;
}

/* The least level from `floor` on, which it notes in `levels`. */
static size_t take_level(struct tensor_levels *levels, const struct call *call, size_t floor) {
    size_t level = floor;
    for (size_t place = 0; place < ARGUMENT_PLACES; place++) {
        ginc_id id = argument_at(call, place);
        if (id)
            level = later(level,
                          is_written(call, place) ? levels[id].after_use : levels[id].after_write);
    }
    for (size_t place = 0; place < ARGUMENT_PLACES; place++) {
        ginc_id id = argument_at(call, place);
        if (id && is_written(call, place))
            levels[id].after_write = level + 1;
        levels[id].after_use = later(levels[id].after_use, level + 1);
    }
    return level;
}

static bool gives_output(const struct entry *entry, const struct call *call) {
    for (size_t i = 0; i < entry->writes.count; i++)
        for (size_t place = 0; place < ARGUMENT_PLACES; place++)
            if (argument_at(call, place) == entry->writes.items[i].tensor &&
                is_written(call, place))
                return true;
    return false;
}

/* Each call goes as early as it can. Those up to an output stay first, since the runtime finds the
 * learning rate by running just those. An update names parts of weights, and never their wholes. */
static void level_update(struct arena *arena, const struct loop_program *program,
                         const struct entry *entry, struct place *places) {
    struct tensor_levels *levels = NEW_ARRAY(arena, struct tensor_levels, program->tensors.count);
    size_t fixed = entry->calls.count;
    while (fixed && !gives_output(entry, &entry->calls.items[fixed - 1]))
        fixed--;
    for (size_t c = 0; c < entry->calls.count; c++)
        places[c].level = take_level(levels, &entry->calls.items[c], c < fixed ? c : fixed);
}

/* Each call stays where it is, but for batched ones whose result nothing reads: those go last. */
static void level_pass(struct arena *arena, const struct loop_program *program,
                       const struct entry *entry, struct place *places) {
    size_t *mentions = NEW_ARRAY(arena, size_t, program->tensors.count), count = entry->calls.count;
    for (size_t c = 0; c < count; c++)
        for (size_t place = 0; place < ARGUMENT_PLACES; place++)
            mentions[argument_at(&entry->calls.items[c], place)]++;
    for (size_t c = 0; c < count; c++) {
        const struct call *call = &entry->calls.items[c];
        bool can_wait = call->is_batched && mentions[call->operands[0]] == 1 &&
                        program->tensors.items[call->operands[0]].place == GINC_GRADIENTS;
        places[c].level = can_wait ? count : c;
    }
}

static int compare_places(const void *left, const void *right) {
    const struct place *a = left, *b = right;
    if (a->level != b->level)
        return a->level < b->level ? -1 : 1;
    if (a->first_like != b->first_like)
        return a->first_like < b->first_like ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

void batch_calls(struct arena *arena, const struct loop_program *program, struct entry *entry,
                 bool is_update) {
    size_t count = entry->calls.count;
    if (count == 0)
        return;
    struct place *places = NEW_ARRAY(arena, struct place, count);
    const struct call *old = arena_copy(arena, entry->calls.items, count * sizeof *old);
    (is_update ? level_update : level_pass)(arena, program, entry, places);
    for (size_t c = 0; c < count; c++) {
        size_t like = old[c].is_batched ? 0 : c;
        while (like < c && !(old[like].is_batched && old[like].op == old[c].op &&
                             old[like].loop == old[c].loop))
            like++;
        places[c].index = c;
        places[c].first_like = like;
    }
    qsort(places, count, sizeof *places, compare_places);
    for (size_t c = 0, start = 0; c < count; c++) {
        entry->calls.items[c] = old[places[c].index];
        if (places[c].level != places[start].level ||
            places[c].first_like != places[start].first_like)
            start = c;
        entry->calls.items[start].batch_size += entry->calls.items[c].is_batched;
    }
}
