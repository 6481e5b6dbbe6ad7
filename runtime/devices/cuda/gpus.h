/* gpus.h: a process's GPUs as one device. Each has a replica of the model, and all make the same
 * update.  */
#pragma once

#include "devices/cuda/replica.h"

struct gpus {
    struct device device;
    struct replica *replicas;
    size_t count, next_turn;

    struct gpu_links *links; /* null until they first share gradients */
    struct gradient_packs *packs;
    void (*unlink)(struct gpus *gpus);
};

static inline struct gpus *as_gpus(struct device *device) {
    return (struct gpus *)device;
}

/* Null if no GPU has failed. */
static inline const struct error *first_failure(const struct gpus *gpus) {
    for (size_t i = 0; i < gpus->count; i++)
        if (gpus->replicas[i].queue.has_failed)
            return &gpus->replicas[i].queue.error;
    return NULL;
}
