#include "strategies/nccl/packs.h"

#include <stdlib.h>

struct gradient {
    struct float_range range; /* with the gap that follows it, which stays zero */
    size_t end_call;          /* no call from this one on names it */
};
typedef ARRAY(struct gradient) gradient_list;

/* By tensor. A view counts as its base, and a batch is never cut. */
static size_t *find_ends(const struct ginc_program *program, const struct ginc_entry *entry) {
    size_t *ends = allocate(program->tensor_count, sizeof *ends), end = 0;
    for (size_t c = 0; c < entry->call_count; c++) {
        const struct ginc_call *call = &entry->calls[c];
        end = c < end ? end : c + (call->batch_size ? call->batch_size : 1);
        for (size_t i = 0; i < CALL_ARGUMENTS; i++) {
            ginc_id id = call_argument(call, i), base = program->tensors[id].base;
            ends[base ? base : id] = end;
        }
    }
    return ends;
}

static int compare_places(const void *left, const void *right) {
    const struct gradient *a = left, *b = right;
    return (a->range.first > b->range.first) - (a->range.first < b->range.first);
}

/* In the order of memory. */
static gradient_list list_gradients(const struct ginc_program *program,
                                    const struct ginc_entry *entry) {
    size_t *ends = find_ends(program, entry), end = program->gradient_bytes / sizeof(float);
    gradient_list list = {0};
    for (ginc_id id = 1; id < program->tensor_count; id++) {
        const struct ginc_tensor *tensor = &program->tensors[id];
        if (tensor->place == GINC_GRADIENTS && !tensor->base)
            APPEND(list, (struct gradient){.range.first = tensor->offset / sizeof(float),
                                           .end_call = ends[id] ? ends[id] : entry->call_count});
    }
    if (list.count)
        qsort(list.items, list.count, sizeof *list.items, compare_places);
    for (size_t i = list.count; i--; end = list.items[i].range.first)
        list.items[i].range.end = end;
    free(ends);
    return list;
}

/* Gives the pack the gradients that are done after `first_call`. Returns their floats. */
static size_t fill_pack(struct gradient_pack *pack, gradient_list gradients, size_t first_call) {
    size_t floats = pack->ranges.count = 0;
    for (size_t i = 0; i < gradients.count; i++) {
        struct gradient gradient = gradients.items[i];
        if (gradient.end_call <= first_call || gradient.end_call > pack->end_call)
            continue;
        size_t count = pack->ranges.count;
        if (count && pack->ranges.items[count - 1].end == gradient.range.first)
            pack->ranges.items[count - 1].end = gradient.range.end;
        else
            APPEND(pack->ranges, gradient.range);
        floats += gradient.range.end - gradient.range.first;
    }
    return floats;
}

struct gradient_packs plan_gradient_packs(const struct ginc_program *program) {
    const struct ginc_entry *entry = find_entry_points(program).gradient;
    gradient_list gradients = list_gradients(program, entry);
    size_t share = program->gradient_bytes / sizeof(float) / MOST_GRADIENT_PACKS;
    struct gradient_packs packs = {0};
    for (size_t first = 0; first < entry->call_count; first = packs.at[packs.count++].end_call) {
        struct gradient_pack *pack = &packs.at[packs.count];
        pack->end_call = packs.count + 1 < MOST_GRADIENT_PACKS ? first + 1 : entry->call_count;
        while (fill_pack(pack, gradients, first) <= share && pack->end_call < entry->call_count)
            pack->end_call++;
    }
    free(gradients.items);
    return packs;
}

void free_gradient_packs(struct gradient_packs *packs) {
    for (size_t i = 0; i < packs->count; i++)
        free(packs->at[i].ranges.items);
}
