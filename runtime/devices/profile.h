/* profile.h: the time that a device spends on each piece of its work. One thread records. */
#pragma once

#include "ginc/program.h"
#include "support/memory.h"

struct timed_op {
    const char *phase, *kernel, *name; /* such as "gradient", "matmul" and the result's name */
    const struct ginc_call *call;      /* null for the device's own work */
    size_t runs;
    double seconds, flops;
};

struct trace_event {
    size_t op;
    double began, seconds, flops;
};

struct profile {
    ARRAY(struct timed_op) ops;
    size_t next_op;                   /* steps repeat, so the search starts here */
    ARRAY(struct trace_event) events; /* the first few thousand */
};

/* `op` has its names, its call and its FLOPs set. It ends now. `profile` may be null. */
void profile_record(struct profile *profile, struct timed_op op, double began);
void profile_free(struct profile *profile);
