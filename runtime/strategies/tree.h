/* tree.h: the order in which microbatches' gradients are added. It follows from their number alone:
 * the first half, the second half, and then the two. */
#pragma once

#include "devices/device.h"

static inline size_t first_half(size_t count) {
    return (count + 1) / 2;
}

size_t slots_to_add_up(size_t count);
/* Queues the gradients and their sum, which goes to `slot`. It uses the slots after that too. */
void add_up(struct device *device, const struct feed *microbatches, size_t count, size_t slot);
/* Like add_up, but stops before the last microbatch, and returns the slot for it. The caller runs
 * it there, and then adds each slot to the one before, down to `slot`. */
size_t add_up_to_last(struct device *device, const struct feed *microbatches, size_t count,
                      size_t slot);
