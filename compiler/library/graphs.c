/* An experiment's four graphs. */
#include "library/layers.h"
#include "library/optimizers.h"
#include "passes/passes.h"
#include "pretrained/pretrained.h"
#include "support/json_text.h"

/* transformers' bare encoder has a pooler even where the task uses none, and so has every FNet. */
static void complete_encoder(struct graph *g, struct transformer model, struct node *encoded) {
    size_t known = g->weights->list.count;
    model.adapter = NULL;
    if (model.architecture->pooler)
        pool(g, &model, encoded);
    for (size_t i = known; i < g->weights->list.count; i++) {
        g->weights->list.items[i]->value.is_frozen = true;
        g->weights->list.items[i]->is_unused = !model.architecture->always_has_pooler;
    }
}

static struct graph *build_forward(const struct experiment *experiment, struct weights *weights,
                                   bool is_training) {
    const struct object *task = arg_object(experiment->train, "task");
    struct graph *g = graph_create(experiment->diag, weights, is_training);
    const struct transformer *model = &experiment->model;
    struct node *encoded =
        model->composition ? encode_composed(g, experiment) : encode_tokens(g, model);
    if (model->pools && !HOOKS(task, task)->takes_pooled)
        diag_error(g->diag, model->pooling,
                   "%s needs a row for each token, so the model cannot pool them",
                   task->configurable->name);
    if (g->diag->errors)
        return NULL;
    g->span = arg_span(experiment->train, "task");
    HOOKS(task, task)->build(g, experiment, encoded);
    if (is_training)
        g->outputs[GINC_LOGITS] = g->outputs[GINC_GUESSES] = NULL;
    else if (experiment->settings.sub_model_export_name || model->architecture->always_has_pooler)
        complete_encoder(g, experiment->model, encoded);
    return experiment->diag->errors ? NULL : prune_rows(g);
}

static void set_counts(const struct experiment *experiment, size_t batch_size, size_t *counts) {
    const struct ginc_settings *settings = &experiment->settings;
    size_t batch_tokens = batch_size * settings->max_length;
    counts[GINC_EXAMPLES] =
        (batch_size + settings->num_microbatches - 1) / settings->num_microbatches;
    counts[GINC_TOKENS] = counts[GINC_EXAMPLES] * settings->max_length;
    counts[GINC_SCORED] = experiment->scored_share > 0 ? counts[GINC_TOKENS] : 0;
    counts[GINC_DISTINCT_TOKENS] = batch_tokens < experiment->tokens.vocabulary_size
                                       ? batch_tokens
                                       : experiment->tokens.vocabulary_size;
}

/* Returns how many of the two kinds of loss there are. */
static size_t list_seeds(struct graph *g, const struct experiment *experiment, struct seed *seeds) {
    size_t count = 0;
    if (g->outputs[GINC_LOSSES])
        seeds[count++] = (struct seed){g->outputs[GINC_LOSSES], input(g, GINC_LOSS_WEIGHTS)};
    if (g->outputs[GINC_SCORED_LOSSES])
        seeds[count++] =
            (struct seed){g->outputs[GINC_SCORED_LOSSES], input(g, GINC_SCORED_WEIGHTS)};
    struct node *factor = loss_scale(g, experiment);
    for (size_t i = 0; factor && i < count; i++)
        seeds[i].dy = multiply(g, seeds[i].dy, factor);
    return count;
}

static struct graph *fit_to_target(const struct experiment *experiment, struct graph *g,
                                   const size_t *max_counts) {
    bool is_gpu = experiment->settings.num_gpus;
    if (is_gpu)
        fit_to_gpu(g, max_counts);
    return experiment->dtype == GINC_F32
               ? g
               : mix_precision(g, (struct precision){experiment->dtype, .is_stored = is_gpu});
}

bool build_graphs(const struct experiment *experiment, bool optimizes, struct lowering *lowering) {
    const struct ginc_settings *settings = &experiment->settings;
    struct weights *weights = weights_create(experiment->arena);
    *lowering = (struct lowering){.fuses = optimizes, .matmul_kernel = experiment->matmul_kernel};
    lowering->adds_idle_loops = equal(experiment->device_name, "cpu");
    struct graph *forward = build_forward(experiment, weights, false);
    struct graph *g = forward ? build_forward(experiment, weights, true) : NULL;
    if (!g || !match_warm_weights(experiment, weights) ||
        (experiment->pretrained &&
         !match_weights(experiment->pretrained, &experiment->model, weights)) ||
        !freeze_weights(experiment, weights))
        return false;
    size_t forward_count = g->nodes.count;
    struct seed seeds[2];
    size_t seed_count = list_seeds(g, experiment, seeds);
    bool is_elementwise = HOOKS(optimizer, arg_object(experiment->train, "optimizer"))->update;
    store_gradients(g, differentiate(g, seeds, seed_count),
                    optimizes && is_elementwise && !settings->num_gpus);
    if (arg_int(experiment->train, "recompute"))
        g = recompute_layers(g, forward_count);
    lowering->graphs[ENTRY_FORWARD] = forward;
    lowering->graphs[ENTRY_GRADIENT] = g;
    lowering->graphs[ENTRY_UPDATE] = build_update(experiment, weights);
    lowering->graphs[ENTRY_INIT] = build_init_graph(experiment->diag, weights, settings->seed);
    set_counts(experiment, settings->eval_batch_size, lowering->max_counts[ENTRY_FORWARD]);
    set_counts(experiment, settings->batch_size, lowering->max_counts[ENTRY_GRADIENT]);
    for (size_t kind = ENTRY_FORWARD; kind <= ENTRY_GRADIENT && !experiment->diag->errors; kind++)
        lowering->graphs[kind] =
            fit_to_target(experiment, lowering->graphs[kind], lowering->max_counts[kind]);
    return experiment->diag->errors == 0;
}

const char *describe_model(const struct experiment *experiment, bool is_encoder_alone) {
    static const char *const outdated[] = {
        "id2label",    "label2id",      "num_labels",           "_num_labels",    "problem_type",
        "torch_dtype", "_name_or_path", "transformers_version", "finetuning_task"};
    json_t *config = json_loads(experiment->model.config, 0, NULL);
    for (size_t i = 0; i < COUNT_OF(outdated); i++)
        json_object_del(config, outdated[i]);
    json_object_update_new(config, json_pack("{s[s+] ss}", "architectures",
                                             experiment->model.architecture->class_prefix, "Model",
                                             "dtype", "float32"));
    if (!is_encoder_alone)
        HOOKS(task, arg_object(experiment->train, "task"))->describe(experiment, config);
    return json_to_text(experiment->arena, config, JSON_READABLE);
}
