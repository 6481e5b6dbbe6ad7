/* calls.h: what every device needs to know of a program's lists of calls. */
#pragma once

#include "ginc/program.h"
#include "support/error.h"

/* "init", "forward", "gradient" or "update". */
const char *phase_of(const struct ginc_program *program, const struct ginc_entry *entry);
/* The update's first calls, which find the learning rate and change nothing. */
size_t count_schedule_calls(const struct ginc_entry *update);
/* The first calls of the entry point, whose results must be finite under -O0. Otherwise 0. */
size_t count_checked_calls(const struct ginc_program *program, const struct ginc_entry *entry);
bool fail_not_finite(struct error *error, const struct ginc_call *call,
                     const struct ginc_tensor *result);
