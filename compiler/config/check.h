/* check.h: holds an evaluated argument against its parameter's type and range. */
#pragma once

#include "config/evaluate.h"

/* Returns the value with command-line text settled, or null after an error. A string that stands
 * for an object passes as a string. */
struct value *check_argument(const struct config *config, const struct object *object,
                             const struct param *param, struct value *value);
/* The configurable that a string such as 'adamw' stands for, or null. */
const struct configurable *find_by_usual_name(configurable_table table, unsigned type,
                                              const char *name);
