/* hazards.h: which of an entry point's calls may run at the same time. Two may unless one writes
 * memory that the other names. */
#pragma once

#include "core/program.h"

enum { HAZARD_REACH = 32 };

/* For each call, the earlier ones that it must wait for: bit 0 stands for the one just before it.
 * Only the HAZARD_REACH nearest are looked at. The caller frees the list. */
uint32_t *find_hazards(const struct ginc_program *program, const struct ginc_entry *entry,
                       bool changes_weights);
