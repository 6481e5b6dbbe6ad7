/* device.h: where a program's entry points run. A device holds the weights, the optimizer's state,
 * and a few numbered slots for gradients.
 *
 * Work is queued, and is only known to be done when `finish` returns. Until then, whatever a queued
 * request points to must stay as it is. */
#pragma once

#include "devices/shard.h"
#include "ginc/program.h"
#include "support/error.h"

/* What an entry point reads: one microbatch, or the scalars of an update. */
struct feed {
    size_t counts[GINC_COUNT_KINDS];
    const void *inputs[GINC_INPUT_KINDS];
    const int32_t *distinct_tokens;
    float *outputs[GINC_OUTPUT_KINDS]; /* where to copy those that are wanted */
};

struct device_needs {
    size_t threads;
    size_t gradient_slots; /* 0 if the device will not train */
    struct shard shard;
    size_t ranks, host_rank; /* of the job, and among those on this host; 0 in a lone process */
};

struct ginc_device {
    struct device *(*open)(const struct ginc_program *program, struct device_needs needs,
                           struct error *error);
    void (*close)(struct device *device);

    void (*init)(struct device *device);
    void (*forward)(struct device *device, const struct feed *feed);
    void (*gradient)(struct device *device, const struct feed *feed, size_t slot);
    void (*add_gradients)(struct device *device, const struct feed *feed, size_t into, size_t from);
    /* Calls `first` to `end` of the gradient. The parts must follow one another, and only `add` may
     * come between. */
    void (*gradient_part)(struct device *device, const struct feed *feed, size_t slot, size_t first,
                          size_t end);
    void (*add)(struct device *device, float *sum, const float *term, size_t count);
    /* Brings up to date the owned embedding rows that the feed reads. */
    void (*catch_up)(struct device *device, const struct feed *feed);
    /* Finds the norm of slot 0, which the feed's GINC_GRADIENT_NORM may point to. */
    void (*gradient_norm)(struct device *device, const struct feed *feed, float *norm);
    /* Applies slot 0. */
    void (*update)(struct device *device, const struct feed *feed);
    /* Runs only as much of the update as finds the learning rate. */
    void (*schedule)(struct device *device, const struct feed *feed);
    /* Fails only under check_every_result. */
    bool (*finish)(struct device *device, struct error *error);

    /* The weights or slot 0, up to date and in the host's memory, to read or to change. It brings
     * the state up to date too. It is the host's until the next request. */
    char *(*memory)(struct device *device, enum ginc_place place);
    /* Where row 0 of a weight, its state or its gradient is, as things stand. Of the state, only
     * the owned rows exist. */
    float *(*locate)(struct device *device, ginc_id id, size_t slot);
};

/* Each kind of device has this as its first member. */
struct device {
    const struct ginc_device *ops;
    const struct ginc_program *program;
    struct shard shard;
    struct profile *profile; /* to record in; may be null */
    char name[96];           /* for the user, such as "2 threads" */
};
