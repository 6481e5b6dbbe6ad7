/* printer.h: prints an experiment as one file that a person can read. */
#pragma once

#include "experiment/experiment.h"

struct print_options {
    const char *march;
    bool checks_results; /* -O0 */
    bool keeps_sources;  /* gin lines reach the binary, not only the comments */
};

struct printed_program {
    const struct experiment *experiment;
    const struct loop_program *loops;
    struct print_options options;
};

/* Such as "Bert for Regression". */
const char *program_title(struct arena *arena, const struct experiment *experiment);
/* Lines of a block comment. */
const char *program_summary(struct arena *arena, const struct printed_program *program);
void print_c(struct text *out, const struct printed_program *program);
/* `compiler` is what the runs' manifests will name in place of a C compiler. */
void print_llvm(struct text *out, const struct printed_program *program, const char *compiler);
