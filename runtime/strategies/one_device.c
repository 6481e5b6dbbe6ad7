/* One device takes the microbatches in turn. */
#include "strategies/strategy.h"

/* The order of addition is a tree fixed by the count alone: first half, second half, their sum. */
static void add_up(struct device *device, const struct feed *microbatches, size_t count,
                   size_t slot) {
    if (count == 1) {
        device->ops->gradient(device, microbatches, slot);
        return;
    }
    size_t first_half = (count + 1) / 2;
    add_up(device, microbatches, first_half, slot);
    add_up(device, microbatches + first_half, count - first_half, slot + 1);
    device->ops->add_gradients(device, microbatches, slot, slot + 1);
}

static size_t gradient_slots(const struct ginc_settings *settings) {
    size_t slots = 0;
    for (size_t count = settings->num_microbatches; count; count /= 2)
        slots++;
    return slots;
}

static void find_gradient(struct device *device, const struct feed *microbatches) {
    add_up(device, microbatches, device->program->settings.num_microbatches, 0);
}

const struct ginc_strategy ginc_one_device = {gradient_slots, find_gradient};
