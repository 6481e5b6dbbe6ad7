/* The lines at the top of an emitted file that say what it trains. */
#include "targets/c/text.h"
#include "targets/printer.h"
#include "targets/target.h"

#include <string.h>

enum { LONGEST_FIELD = 400 };

static void add_field(struct text *out, const char *title, const char *value) {
    struct text safe = {.arena = out->arena};
    size_t length = strlen(value);
    add_comment_text(&safe, value, length < LONGEST_FIELD ? length : LONGEST_FIELD);
    text_add(&safe, length > LONGEST_FIELD ? "..." : "");
    text_printf(out, " * %-10s", title);
    text_add_wrapped(out, text_string(&safe), " *           ");
    text_add(out, "\n");
}

static const char *describe_weights(struct arena *arena, const struct printed_program *program) {
    const struct loop_program *loops = program->loops;
    const struct experiment *experiment = program->experiment;
    size_t all = 0, trained = 0;
    for (size_t i = 0; i < loops->weights.count; i++) {
        const struct ginc_weight *weight = &loops->weights.items[i];
        const struct ginc_tensor *value = &loops->tensors.items[weight->value];
        all += weight->is_table ? 0 : value->rows * value->cols;
        trained += weight->gradient ? value->rows * value->cols : 0;
    }
    const char *source = experiment->warm_start.folder ? experiment->warm_start.settings.path
                         : experiment->pretrained      ? experiment->pretrained->settings.path
                                                       : "random values";
    return arena_printf(arena, "%zu parameters, of which %zu are trained%s; they start from %s",
                        all, trained,
                        experiment->adapter ? arena_printf(arena, " with LoRA of rank %zu",
                                                           experiment->adapter->rank)
                                            : "",
                        source);
}

static const char *describe_length(struct arena *arena, const struct ginc_settings *settings) {
    return settings->is_endless      ? "no end"
           : settings->has_num_steps ? arena_printf(arena, "steps: %zu", settings->num_steps)
                                     : arena_printf(arena, "epochs: %g", settings->num_epochs);
}

const char *program_title(struct arena *arena, const struct experiment *experiment) {
    return arena_printf(arena, "%s for %s", experiment->model_name, experiment->head.name);
}

const char *program_summary(struct arena *arena, const struct printed_program *program) {
    static const char *const dtypes[] = {
        [GINC_F32] = "float32", [GINC_BF16] = "bfloat16", [GINC_F16] = "float16"};
    const struct experiment *experiment = program->experiment;
    const struct ginc_settings *settings = &experiment->settings;
    struct text out = {.arena = arena};
    add_field(&out, "Model", experiment->model.summary);
    add_field(&out, "Weights", describe_weights(arena, program));
    add_field(
        &out, "Batches",
        arena_printf(arena, "%zu examples of up to %zu tokens, from a vocabulary of %zu%s",
                     settings->batch_size, settings->max_length, experiment->model.vocabulary,
                     settings->num_microbatches > 1
                         ? arena_printf(arena, ", in %zu microbatches", settings->num_microbatches)
                         : ""));
    add_field(&out, "Training",
              arena_printf(arena, "%s at a peak rate of %g, with %s; %s%s",
                           experiment->optimizer.name, experiment->schedule.peak,
                           experiment->schedule.name, describe_length(arena, settings),
                           experiment->recomputes ? "; activations are recomputed" : ""));
    add_field(&out, "Runs on",
              arena_printf(arena, "%s%s, in %s", experiment->target->description,
                           experiment->uses_mpi ? " of each MPI rank" : "",
                           settings->uses_tf32 ? "TF32" : dtypes[experiment->dtype]));
    return out.data;
}
