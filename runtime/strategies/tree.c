#include "strategies/tree.h"

size_t slots_to_add_up(size_t count) {
    size_t slots = 0;
    for (; count; count /= 2)
        slots++;
    return slots;
}

size_t add_up_to_last(struct device *device, const struct feed *microbatches, size_t count,
                      size_t slot) {
    for (size_t half; count > 1; microbatches += half, count -= half)
        add_up(device, microbatches, half = first_half(count), slot++);
    return slot;
}

void add_up(struct device *device, const struct feed *microbatches, size_t count, size_t slot) {
    size_t last = add_up_to_last(device, microbatches, count, slot);
    device->ops->run(device, device->entries.gradient, &microbatches[count - 1],
                     (struct run_part){.slot = last});
    for (; last > slot; last--)
        device->ops->add_gradients(device, microbatches, last - 1, last);
}
