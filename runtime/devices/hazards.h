/* hazards.h: which of an entry point's calls may run at the same time. Two may unless one writes
 * memory that the other names. */
#pragma once

#include "ginc/program.h"

/* For each call, the earlier ones that it must wait for: bit 0 stands for the one just before it.
 * Only the 32 nearest are looked at. The caller frees the list. */
uint32_t *find_hazards(const struct ginc_program *program, const struct ginc_entry *entry);
