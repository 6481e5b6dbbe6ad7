#include "library/library.h"

static bool prepare_causal_lm(struct experiment *experiment, struct object *task) {
    experiment->task = (struct ginc_task){&ginc_causal_lm, .text_count = 1};
    experiment->scored_per_example = experiment->settings.max_length;
    if (!experiment->model.architecture->is_decoder)
        return diag_error_hint(experiment->diag, arg_span(experiment->train, "task"),
                               "use a GPT-2 model",
                               "%s needs a decoder, but this model's tokens see those that follow",
                               task->configurable->name);
    return check_sources(experiment, true, NULL);
}

static void score_tokens(struct graph *g, const struct transformer *model, struct node *encoded) {
    struct output_layer layer =
        predict_tokens(g, model, gather(g, encoded, input(g, GINC_SCORED_TOKENS)));
    g->scope = "loss";
    struct node *losses =
        vocabulary_loss(g, layer.x, input(g, GINC_SCORED_LABELS), layer.matrix, layer.bias);
    g->outputs[GINC_SCORED_LOSSES] = losses;
    g->outputs[GINC_GUESSES] = losses->extras[0];
}

static void build_causal_lm(struct graph *g, const struct experiment *experiment,
                            struct node *encoded) {
    score_tokens(g, &experiment->model, encoded);
    struct output_layer last =
        predict_tokens(g, &experiment->model, gather(g, encoded, input(g, GINC_LAST_TOKENS)));
    g->outputs[GINC_LOGITS] = named(g, "next", matmul(g, last.x, false, last.matrix, true));
}

static void describe_causal_lm(const struct experiment *experiment, json_t *config) {
    json_object_set_new(config, "architectures",
                        json_pack("[s]", experiment->model.architecture->causal_lm_class));
}

const struct configurable causal_lm = {
    .name = "CausalLM",
    .type = TYPE_TASK,
    .hooks = &(const struct task_hooks){"causal_lm", prepare_causal_lm, build_causal_lm,
                                        describe_causal_lm},
    .doc = "Each token predicts the next. Text is packed into rows of `train.max_length` tokens.",
    .params = (const struct param[]){{0}},
};
