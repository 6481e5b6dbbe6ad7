/* cpu.h: the CPU device's own state, shared by its files. */
#pragma once

#include "devices/cpu/lazy_rows.h"
#include "devices/cpu/team.h"
#include "devices/device.h"
#include "devices/profile.h"
#include "support/memory.h"

struct cpu;

struct request {
    void (*run)(struct cpu *cpu, struct worker *worker, const struct request *request);
    const struct feed *feed;
    size_t slot, other_slot;
    size_t first, end; /* calls, or floats */
    float *sum;
    const float *term;
    float *norm;
    const char *name; /* for the profile; null for a walk, which records its own calls */
};

struct cpu {
    struct device device;
    struct team *team;
    ARRAY(struct request) queue;
    struct lazy_rows **lazy_tables; /* by call of the update; mostly null */
    bool has_waiting_rows;
    uint32_t *forward_hazards, *gradient_hazards, *update_hazards; /* see hazards.h */

    /* The one block of memory, and its parts. */
    char *block;
    size_t block_bytes;
    char *weights, *gradients, *scratch, *workspaces;
    char **state_rows;  /* by tensor: where its row 0 is, or would be */
    float *row_squares; /* of each row of each gradient */
    size_t workspace_bytes;

    const struct ginc_call *failed_call; /* the first with a result that was not finite */
    const struct ginc_tensor *failed_tensor;
};

/* cpu_memory.c */
bool cpu_map_memory(struct cpu *cpu, struct device_needs needs, struct error *error);
void cpu_unmap_memory(struct cpu *cpu);

/* The addresses of tensors during one walk of an entry point. */
struct frame {
    const struct ginc_program *program;
    const struct feed *feed;
    char *weights, *gradients, *const *state_rows;
    char *regions[GINC_COUNT_KINDS];
    size_t region_rows[GINC_COUNT_KINDS];
};

struct frame cpu_frame(const struct cpu *cpu, const struct ginc_entry *entry,
                       const struct feed *feed, size_t slot);
struct view frame_view(const struct frame *frame, ginc_id id);

/* cpu_walk.c: every worker calls it. */
void cpu_walk(struct cpu *cpu, struct worker *worker, const struct ginc_entry *entry,
              const struct feed *feed, size_t slot);
/* The outputs are copied after the last call. */
void cpu_walk_part(struct cpu *cpu, struct worker *worker, const struct ginc_entry *entry,
                   const struct request *request);

/* For the first worker, who keeps the profile, the time now. */
double cpu_clock(const struct cpu *cpu, const struct worker *worker);
void cpu_record(struct cpu *cpu, const struct worker *worker, struct timed_op op, double began);

/* cpu_gradients.c */
void cpu_add_gradients(struct cpu *cpu, struct worker *worker, const struct request *request);
void cpu_add(struct cpu *cpu, struct worker *worker, const struct request *request);
void cpu_gradient_norm(struct cpu *cpu, struct worker *worker, const struct request *request);
