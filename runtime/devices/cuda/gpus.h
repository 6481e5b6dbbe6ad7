/* gpus.h: a process's GPUs as one device. Each has a replica of the model, and all make the same
 * update. The host's copies of the weights and the state are made only when they are asked for. */
#pragma once

#include "devices/cuda/replica.h"

struct cluster;

struct host_copy {
    char *bytes;
    bool is_lent; /* it is up to date, and may have been changed */
};

struct gpus {
    struct device device;
    struct replica *replicas;
    size_t count, next_forward;
    struct host_copy copies[GINC_STATE + 1]; /* by place */
    struct gpu_links *links;                 /* null until they first share gradients */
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

/* gpus.c: each GPU takes an equal run of the microbatches, and leaves their sum in its slot 0. */
void share_out_gradients(struct gpus *gpus, const struct feed *microbatches, size_t count);
/* mirrored.c: adds up every slot 0, on all ranks if there is a cluster, and gives all the sum. */
void sum_across_gpus(struct gpus *gpus, const struct cluster *cluster);
/* Both, for a process that is alone. */
void mirrored_gradient(struct device *device, const struct feed *microbatches);
