#include "devices/hazards.h"

#include "support/memory.h"

#include <stdlib.h>

_Static_assert(HAZARD_REACH <= 32, "each earlier call has a bit of a uint32_t");

struct use {
    const struct ginc_tensor *tensor;
    bool writes;
};

struct uses {
    struct use items[CALL_ARGUMENTS];
    size_t count;
};

/* A scratch tensor is written by the first call that names it, and by no other. */
static struct uses list_uses(const struct ginc_program *program, const struct ginc_call *call,
                             bool changes_weights, bool *is_named) {
    struct uses uses = {0};
    for (size_t i = 0; i < CALL_ARGUMENTS; i++) {
        ginc_id id = call_argument(call, i);
        enum ginc_place place = program->tensors[id].place;
        if (!id || place == GINC_INPUT || place == GINC_KEY ||
            (place == GINC_WEIGHTS && !changes_weights))
            continue;
        uses.items[uses.count++] =
            (struct use){&program->tensors[id], place != GINC_SCRATCH || !is_named[id]};
        is_named[id] = true;
    }
    return uses;
}

static size_t end_in_region(const struct ginc_tensor *tensor) {
    return tensor->offset + (tensor->count == GINC_FIXED ? tensor->rows : 1) * tensor->cols *
                                ginc_dtype_bytes(tensor->dtype);
}

static bool overlap(const struct ginc_tensor *a, const struct ginc_tensor *b) {
    return a == b ||
           (a->place == GINC_SCRATCH && b->place == GINC_SCRATCH && a->count == b->count &&
            a->offset < end_in_region(b) && b->offset < end_in_region(a));
}

static bool clash(const struct uses *first, const struct uses *second) {
    for (const struct use *a = first->items; a < first->items + first->count; a++)
        for (const struct use *b = second->items; b < second->items + second->count; b++)
            if ((a->writes || b->writes) && overlap(a->tensor, b->tensor))
                return true;
    return false;
}

uint32_t *find_hazards(const struct ginc_program *program, const struct ginc_entry *entry,
                       bool changes_weights) {
    uint32_t *hazards = allocate(entry->call_count, sizeof *hazards);
    bool *is_named = allocate(program->tensor_count, sizeof *is_named);
    struct uses recent[HAZARD_REACH];
    for (size_t i = 0; i < entry->call_count; i++) {
        struct uses uses = list_uses(program, &entry->calls[i], changes_weights, is_named);
        for (size_t back = 0; back < HAZARD_REACH && back < i; back++)
            hazards[i] |= (uint32_t)clash(&recent[(i - 1 - back) % HAZARD_REACH], &uses) << back;
        recent[i % HAZARD_REACH] = uses;
    }
    free(is_named);
    return hazards;
}
