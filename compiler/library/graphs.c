/* An experiment's four graphs. */
#include "graph/passes.h"
#include "library/library.h"

#include <stdlib.h>
#include <string.h>

static struct graph *build_forward(const struct experiment *experiment, struct weights *weights,
                                   bool is_training) {
    const struct object *task = arg_object(experiment->train, "task");
    struct graph *g = graph_create(experiment->diag, weights, is_training);
    HOOKS(task, task)->build(g, experiment, arg_object(experiment->train, "model"));
    if (is_training)
        g->outputs[GINC_LOGITS] = NULL;
    return experiment->diag->errors ? NULL : prune_rows(g);
}

static struct graph *build_update(const struct experiment *experiment, struct weights *weights) {
    const struct object *root = experiment->train, *optimizer = arg_object(root, "optimizer");
    const struct object *schedule = arg_object(root, "schedule");
    struct graph *g = graph_create(experiment->diag, weights, true);
    g->scope = "step";
    g->span = arg_span(root, "learning_rate");
    struct node *rate =
        HOOKS(schedule, schedule)->rate(g, schedule, arg_real(root, "learning_rate"));
    g->outputs[GINC_LEARNING_RATE] = named(g, "learning_rate", rate);
    struct node *clip = NULL;
    if (arg_real(root, "max_grad_norm") > 0) {
        struct node *limit = constant(g, arg_real(root, "max_grad_norm"));
        clip = named(g, "clip", divide(g, limit, maximum(g, input(g, GINC_GRADIENT_NORM), limit)));
    }
    const void *scalars = HOOKS(optimizer, optimizer)->begin(g, optimizer, rate);
    g->span = optimizer->span;
    for (size_t i = 0; i < weights->list.count; i++) {
        struct weight *weight = weights->list.items[i];
        set_scope(g, "%s.update", weight->spec.name);
        struct node *gradient = leaf(g, &weight->gradient);
        if (clip)
            gradient = named(g, "clipped", multiply(g, gradient, clip));
        HOOKS(optimizer, optimizer)->update(g, optimizer, scalars, weight, gradient);
    }
    return g;
}

static void set_counts(const struct experiment *experiment, size_t batch_size, size_t *counts) {
    const struct ginc_settings *settings = &experiment->settings;
    size_t batch_tokens = batch_size * settings->max_length;
    counts[GINC_EXAMPLES] =
        (batch_size + settings->num_microbatches - 1) / settings->num_microbatches;
    counts[GINC_TOKENS] = counts[GINC_EXAMPLES] * settings->max_length;
    counts[GINC_DISTINCT_TOKENS] =
        batch_tokens < experiment->vocabulary_size ? batch_tokens : experiment->vocabulary_size;
}

bool build_graphs(const struct experiment *experiment, bool optimizes, struct lowering *lowering) {
    const struct ginc_settings *settings = &experiment->settings;
    struct weights *weights = weights_create(experiment->arena);
    *lowering = (struct lowering){.fuses = optimizes, .matmul_kernel = experiment->matmul_kernel};
    struct graph *forward = build_forward(experiment, weights, false);
    struct graph *g = forward ? build_forward(experiment, weights, true) : NULL;
    if (!g)
        return false;
    store_gradients(g, differentiate(g, g->outputs[GINC_LOSSES], input(g, GINC_LOSS_WEIGHTS)),
                    optimizes);
    lowering->graphs[ENTRY_FORWARD] = forward;
    lowering->graphs[ENTRY_GRADIENT] = g;
    lowering->graphs[ENTRY_UPDATE] = build_update(experiment, weights);
    lowering->graphs[ENTRY_INIT] = build_init_graph(experiment->diag, weights, settings->seed);
    set_counts(experiment, settings->eval_batch_size, lowering->max_counts[ENTRY_FORWARD]);
    set_counts(experiment, settings->batch_size, lowering->max_counts[ENTRY_GRADIENT]);
    return experiment->diag->errors == 0;
}

const char *describe_model(const struct experiment *experiment) {
    const struct object *model = arg_object(experiment->train, "model");
    const struct object *task = arg_object(experiment->train, "task");
    json_t *config =
        json_pack("{s[s+] ss}", "architectures", HOOKS(model, model)->transformers_prefix,
                  HOOKS(task, task)->transformers_suffix, "dtype", "float32");
    HOOKS(model, model)->describe(experiment, model, config);
    HOOKS(task, task)->describe(experiment, config);
    char *text = json_dumps(config, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    const char *kept = arena_printf(experiment->arena, "%s\n", text);
    free(text);
    json_decref(config);
    return kept;
}
