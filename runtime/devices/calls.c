#include "devices/calls.h"

#include "kernels/kernel.h"

const char *phase_of(const struct ginc_program *program, const struct ginc_entry *entry) {
    return entry == &program->init       ? "init"
           : entry == &program->forward  ? "forward"
           : entry == &program->gradient ? "gradient"
                                         : "update";
}

size_t count_schedule_calls(const struct ginc_entry *update) {
    for (size_t count = 1;; count++)
        for (size_t i = 0; i < GINC_MAX_LOOP_ARGS; i++)
            if (update->calls[count - 1].loop_args[i] == update->outputs[GINC_LEARNING_RATE])
                return count;
}

/* A dynamic loss scale is meant to overflow now and then. It is the first state that is read. */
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
