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
    uint32_t norm_input;   /* the input that `norm` holds, or NOT_DECLARED */
    size_t *input_offsets; /* by input: where it is among `inputs`, in the latest frame */

    char *pinned;
    size_t pinned_bytes, pinned_used;
    ARRAY(struct delivery) deliveries;
};

/* Where tensors are during one walk of an entry point. */
struct gpu_frame {
    const struct replica *replica;
    const struct ginc_entry *entry;
    size_t slot;
    size_t counts[MAX_DIMS];
    size_t regions[MAX_DIMS]; /* offsets in the scratch */
    size_t scratch_bytes, input_bytes;
};

/* layout.c. A replica that failed to open must be closed too. */
bool replica_open(struct replica *replica, const struct device *device, size_t index,
                  size_t gradient_slots);
void replica_close(struct replica *replica);
/* With null `counts`, it is for the largest microbatch. A replica has one frame at a time. */
struct gpu_frame gpu_frame(struct replica *replica, const struct ginc_entry *entry,
                           const size_t *counts, size_t slot);
struct gpu_view gpu_frame_view(const struct gpu_frame *frame, ginc_id id);
/* A weight, its state, or its gradient in that slot. */
char *gpu_stored_tensor(const struct replica *replica, ginc_id id, size_t slot);
/* Of an input or an output. */
size_t port_bytes(const struct gpu_frame *frame, const struct ginc_port *port);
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
/* Queues the calls; and if `delivers`, the outputs that the feed wants. */
void gpu_walk(struct replica *replica, const struct ginc_entry *entry, const struct feed *feed,
              struct run_part part, bool delivers);
/* While the queue is planning: goes through the calls, so that each asks for its workspace. */
void gpu_dry_run(struct replica *replica, const struct gpu_frame *frame, size_t examples);
