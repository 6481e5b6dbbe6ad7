/* strategy.h: who works out each microbatch's gradient, and how they come to be added up. */
#pragma once

#include "devices/device.h"

struct ginc_strategy {
    size_t (*gradient_slots)(const struct ginc_settings *settings);
    /* Leaves the whole batch's gradient in the device's slot 0, or has it queued. */
    void (*gradient)(struct device *device, const struct feed *microbatches);
};
