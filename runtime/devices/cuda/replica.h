/* replica.h: the model on one GPU. Everything that it needs there is one planned allocation. Inputs
 * and outputs pass through pinned memory, so the host never waits until it asks to. */
#pragma once

#include "devices/cuda/queue.h"
#include "devices/device.h"
#include "support/memory.h"

/* An output on its way to the host. */
struct delivery {
    void *to;
    const void *from;
    size_t bytes;
};

struct replica {
    const struct ginc_program *program;
    struct gpu_queue queue;
    struct profile *profile; /* may be null */

    char *block;
    char *weights, *state, *gradients, *scratch, *inputs;
    uint32_t *keys; /* by tensor */
    float *norm;
    ginc_id input_ids[GINC_INPUT_KINDS];

    char *pinned;
    size_t pinned_bytes, pinned_used;
    ARRAY(struct delivery) deliveries;
};

/* Where tensors are during one walk of an entry point. */
struct gpu_frame {
    const struct replica *replica;
    const size_t *counts;
    size_t slot;
    size_t regions[GINC_COUNT_KINDS], scratch_bytes; /* offsets in the scratch */
    size_t inputs[GINC_INPUT_KINDS], input_bytes;    /* and among the inputs */
};

/* layout.c. A replica that failed to open must be closed too. */
bool replica_open(struct replica *replica, const struct ginc_program *program, size_t index,
                  size_t gradient_slots);
void replica_close(struct replica *replica);
struct gpu_frame gpu_frame(const struct replica *replica, const struct ginc_entry *entry,
                           const size_t *counts, size_t slot);
struct gpu_view gpu_frame_view(const struct gpu_frame *frame, ginc_id id);
float *gradient_slot(const struct replica *replica, size_t slot);

/* transfers.c */
void send_inputs(struct replica *replica, const struct gpu_frame *frame, const struct feed *feed);
/* The bytes arrive by the next `replica_wait`. */
void fetch_later(struct replica *replica, void *to, const void *from, size_t bytes);
/* These two wait for all that is queued. */
bool replica_wait(struct replica *replica);
bool copy_now(struct replica *replica, void *to, const void *from, size_t bytes,
              enum cudaMemcpyKind direction);

/* walk.c */
/* Queues the first `call_count` calls, and the outputs that the feed wants. */
void gpu_walk(struct replica *replica, const struct ginc_entry *entry, size_t call_count,
              const struct feed *feed, size_t slot);
/* While the queue is planning: goes through a batch of the largest size. */
void gpu_dry_run(struct replica *replica, const struct ginc_entry *entry);
