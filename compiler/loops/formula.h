/* formula.h: what a group works out, as a reader would write it. */
#pragma once

#include "loops/fuse.h"

/* Numbers the nodes that formulas would otherwise show under one name. */
void make_names_distinct(const struct schedule *schedule);
/* A line for each result, such as "query[tokens, 128] = norm @ query.weight^T + query.bias". */
const char *group_formula(struct arena *arena, const struct schedule *schedule,
                          const struct group *group);
/* The last `parts` of a dotted name, not counting the ".grad" or ".again" that passes add. */
const char *name_tail(const char *name, size_t parts);
