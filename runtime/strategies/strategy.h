/* strategy.h: who works out each microbatch's gradient, and how they come to be added up. */
#pragma once

#include "devices/device.h"

/* The processes of one job. Each takes an equal run of every batch's microbatches. */
struct cluster {
    const struct cluster_ops *ops;
    size_t rank, size;
    size_t cores; /* this rank's share of its host's */
    size_t gradient_slots;
    struct shard shard;
    size_t host_rank; /* among the ranks on its host */
};

/* All ranks call each of these together, except `attach`. */
struct cluster_ops {
    void (*leave)(struct cluster *cluster);
    void (*broadcast)(void *bytes, size_t count, size_t root);
    /* Sets each value to the largest that any rank has. */
    void (*largest)(int *values, size_t count);
    /* Fills in the other ranks' microbatches. */
    void (*share_outputs)(struct cluster *cluster, const struct ginc_entry *entry,
                          const struct feed *microbatches);

    /* The rest are for training. */
    bool (*attach)(struct cluster *cluster, struct device *device, struct error *error);
    /* Leaves the owned rows of the whole batch's gradient in slot 0. An update must follow. */
    void (*gradient)(struct cluster *cluster, const struct feed *microbatches);
    /* Brings every weight up to date on every rank. */
    void (*gather_weights)(struct cluster *cluster);
    /* These move one tensor of the optimizer's state into, or out of, `whole` on rank 0. */
    bool (*gather_state)(struct cluster *cluster, ginc_id id, float *whole, struct error *error);
    void (*scatter_state)(struct cluster *cluster, ginc_id id, const float *whole);
};

struct ginc_strategy {
    /* These two are for a process that is alone. */
    size_t (*gradient_slots)(const struct ginc_settings *settings);
    /* Leaves the whole batch's gradient in the device's slot 0, or has it queued. */
    void (*gradient)(struct device *device, const struct feed *microbatches);
    /* Null unless the strategy has ranks. */
    struct cluster *(*join)(const struct ginc_program *program);
};

/* cluster.c: all ranks call these together. */
/* If any rank has failed, all get its error; a stop signal spreads too. `cluster` may be null. */
bool ranks_agree(struct cluster *cluster, bool ok, struct error *error);
/* Gives every rank rank 0's copy of a whole tensor. A failure waits for the device's `finish`. */
void broadcast_tensor(struct cluster *cluster, struct device *device, ginc_id id);

/* one_device.c: the members of struct ginc_strategy for a process that is alone. */
size_t slots_alone(const struct ginc_settings *settings);
void gradient_alone(struct device *device, const struct feed *microbatches);
