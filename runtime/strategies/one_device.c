/* One device takes the microbatches in turn. */
#include "strategies/strategy.h"
#include "strategies/tree.h"

size_t slots_alone(const struct ginc_settings *settings) {
    return slots_to_add_up(settings->num_microbatches);
}

void gradient_alone(struct device *device, const struct feed *microbatches) {
    add_up(device, microbatches, device->program->settings.num_microbatches, 0);
}

const struct ginc_strategy ginc_one_device = {.gradient_slots = slots_alone,
                                              .gradient = gradient_alone};
