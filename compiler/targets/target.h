/* target.h: all that the compiler knows of a device. */
#pragma once

#include "loops/program.h"

struct target {
    const char *description; /* for readers, such as "the CPU" */
    const char *device;      /* the runtime's name for it */

    /* Its own pass, over each graph that reads a batch. May be null. */
    struct graph *(*fit)(const struct graph *g, const struct batch_size *largest);
    bool stores_16_bits; /* otherwise rounded values are kept as floats */
    /* An embedding's gradient holds only the batch's rows, and other rows are updated later. */
    bool updates_rows_lazily;

    const char *kernel_prefix; /* the op named x calls ginc_PREFIXx */
    const char *matmul;        /* the product's kernel */
    bool names_matmul;         /* a kernel that is made of products is told which to use */

    const struct c_dialect *dialect;
    bool has_llvm; /* --emit=llvm and --jit work */
    bool needs_nvcc;
    /* One that only this target's programs need, if any. */
    struct {
        const char *link_flag, *file, *package, *jit_module;
    } library;
};

extern const struct target cpu_target, openblas_target, cuda_target;

/* Runs the target's passes and mixed precision over the graphs. False after an error. */
bool fit_graphs(const struct target *target, enum ginc_dtype dtype, entry_graphs graphs);
