/* c.h: prints an experiment as one C file that a person can read. */
#pragma once

#include "library/experiment.h"

struct c_options {
    const char *march;
    bool checks_results; /* -O0 */
    bool keeps_sources;  /* gin lines reach the binary, not only the comments */
};

void print_c(struct text *out, const struct experiment *experiment,
             const struct loop_program *program, struct c_options options);
