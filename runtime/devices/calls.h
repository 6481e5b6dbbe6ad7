/* calls.h: what every device needs to know of a program's lists of calls. */
#pragma once

#include "ginc/program.h"
#include "support/error.h"

/* The first calls of the entry point, whose results must be finite under -O0. Otherwise 0. */
size_t count_checked_calls(const struct ginc_program *program, const struct ginc_entry *entry);
bool fail_not_finite(struct error *error, const struct ginc_call *call,
                     const struct ginc_tensor *result);
