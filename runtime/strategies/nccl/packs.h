/* packs.h: cuts the backward pass into a few parts, so that the gradients of each can cross between
 * GPUs while the next runs. The cuts follow from the program alone. */
#pragma once

#include "devices/cuda/replica.h"

/* The gradients that are done once the calls before `end_call` have run, and no earlier pack has.
 */
struct gradient_pack {
    size_t end_call;
    ARRAY(struct float_range) ranges;
};

enum { MOST_GRADIENT_PACKS = 8 };

struct gradient_packs {
    struct gradient_pack at[MOST_GRADIENT_PACKS];
    size_t count;
};

struct gradient_packs plan_gradient_packs(const struct ginc_program *program);
void free_gradient_packs(struct gradient_packs *packs);
