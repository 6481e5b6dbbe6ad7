/* program.h: the loop program. It is struct ginc_program's tensors and entry points, with typed
 * loops where that has compiled functions. It holds no C, and knows of no device. */
#pragma once

#include "graph/weights.h"
#include "loops/loop.h"

struct call {
    const char *kernel; /* the runtime's name for it, less "ginc_" */
    const char *matmul; /* likewise, for a kernel that calls one */
    ginc_id operands[GINC_MAX_OPERANDS];
    size_t result_count;
    const struct loop *loop; /* may be null */
    ginc_id loop_args[GINC_MAX_LOOP_ARGS];
    struct ginc_options options;
    const char *scope;
    struct span span;
};

enum entry_kind { ENTRY_INIT, ENTRY_FORWARD, ENTRY_GRADIENT, ENTRY_UPDATE, ENTRY_KINDS };
extern const char *const entry_names[ENTRY_KINDS];

struct entry {
    LIST(struct call) calls;
    size_t max_counts[GINC_COUNT_KINDS];
    size_t scratch[GINC_COUNT_KINDS];
    ginc_id outputs[GINC_OUTPUT_KINDS];
};

struct loop_program {
    LIST(struct ginc_tensor) tensors; /* by id; the first is a blank */
    LIST(struct loop *) loops;
    LIST(struct ginc_weight) weights;
    size_t weight_bytes, gradient_bytes, state_bytes;
    struct entry entries[ENTRY_KINDS];
};

struct lowering {
    struct graph *graphs[ENTRY_KINDS];
    size_t max_counts[ENTRY_KINDS][GINC_COUNT_KINDS];
    bool fuses;
    bool adds_idle_loops; /* which only the CPU knows: see devices/cpu/lazy_rows.h */
    const char *matmul_kernel;
};

struct loop_program *lower(const struct lowering *lowering);

/* plan.c: gives each of the entry's scratch tensors, which are those from `first` on, a fixed
 * offset, so that a step never allocates. A tensor lives from its writer to its last reader, and
 * tensors that are never alive together may share bytes. */
void plan_memory(struct arena *arena, struct loop_program *program, struct entry *entry,
                 ginc_id first);
/* The most that an entry's scratch can take. */
double scratch_bytes(const struct entry *entry);
