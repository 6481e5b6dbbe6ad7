#include "devices/profile.h"

#include "support/machine.h"

#include <stdlib.h>

enum { MAX_EVENTS = 20000 };

static size_t find_op(struct profile *profile, struct timed_op op) {
    for (size_t i = 0; i < profile->ops.count; i++) {
        size_t index = (profile->next_op + i) % profile->ops.count;
        const struct timed_op *known = &profile->ops.items[index];
        if (known->call == op.call && known->kernel == op.kernel)
            return index;
    }
    op.flops = 0;
    APPEND(profile->ops, op);
    return profile->ops.count - 1;
}

void profile_record(struct profile *profile, struct timed_op op, double began) {
    if (!profile)
        return;
    double seconds = steady_seconds() - began;
    size_t index = find_op(profile, op);
    struct timed_op *total = &profile->ops.items[index];
    total->runs++;
    total->seconds += seconds;
    total->flops += op.flops;
    profile->next_op = index + 1;
    if (profile->events.count < MAX_EVENTS)
        APPEND(profile->events,
               (struct trace_event){
                   .op = index, .began = began, .seconds = seconds, .flops = op.flops});
}

void profile_free(struct profile *profile) {
    free(profile->ops.items);
    free(profile->events.items);
}
