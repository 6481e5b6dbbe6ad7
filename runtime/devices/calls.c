#include "devices/calls.h"

#include "kernels/kernel.h"

/* Under a dynamic loss scale, overflows are expected. So checks stop at the first call that reads
 * the optimizer's state, which is where that scale enters. */
size_t count_checked_calls(const struct ginc_program *program, const struct ginc_entry *entry) {
    if (!program->settings.check_every_result)
        return 0;
    for (size_t c = 0; program->settings.scales_dynamically && c < entry->call_count; c++)
        for (size_t i = 0; i < GINC_MAX_LOOP_ARGS; i++)
            if (program->tensors[entry->calls[c].loop_args[i]].place == GINC_STATE)
                return c;
    return entry->call_count;
}

bool fail_not_finite(struct error *error, const struct ginc_call *call,
                     const struct ginc_tensor *result) {
    return fail(error, "%s gave a value that is not finite, in %s%s%s", call->kernel->name,
                result->name, call->source ? ", from " : "", call->source ? call->source : "");
}
