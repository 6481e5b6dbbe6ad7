#include "library/library.h"
#include "models/layers.h"

static bool prepare_causal_lm(struct experiment *experiment, struct object *task) {
    experiment->task = (struct ginc_task){&ginc_causal_lm, .text_count = 1};
    experiment->scored_share = 1;
    const struct transformer *model = &experiment->model;
    if (!model->is_causal)
        return diag_error_hint(
            experiment->diag,
            model->composition ? model->sees_ahead : arg_span(experiment->train, "task"),
            model->composition ? "mix only by Attention, with Attention.causal = True"
                               : "use a GPT-2 model",
            "%s needs a decoder, but this model's tokens see those that follow",
            task->configurable->name);
    return check_sources(experiment, true, NULL);
}

static void score_tokens(struct graph *g, const struct transformer *model, struct node *encoded) {
    struct output_layer layer =
        predict_tokens(g, model, gather(g, encoded, input(g, GINC_SCORED_TOKENS)));
    if (g->diag->errors)
        return;
    g->scope = "loss";
    struct node *losses =
        vocabulary_loss(g, layer.x, input(g, GINC_SCORED_LABELS), layer.matrix, layer.bias);
    g->outputs[GINC_SCORED_LOSSES] = losses;
    g->outputs[GINC_GUESSES] = losses->results[0];
}

static void build_causal_lm(struct graph *g, const struct experiment *experiment,
                            struct node *encoded) {
    score_tokens(g, &experiment->model, encoded);
    if (g->diag->errors)
        return;
    struct output_layer last =
        predict_tokens(g, &experiment->model, gather(g, encoded, input(g, GINC_LAST_TOKENS)));
    struct node *logits = matmul(g, last.x, false, last.matrix, true);
    g->outputs[GINC_LOGITS] = named(g, "next", last.bias ? add(g, logits, last.bias) : logits);
}

static void describe_causal_lm(const struct experiment *experiment, json_t *config) {
    json_object_set_new(config, "architectures",
                        json_pack("[s]", experiment->model.architecture->causal_lm_class));
}

static const char *language_metrics(const struct ginc_task *task) {
    return task->has_sentence_task ? "perplexity accuracy sentence_accuracy"
                                   : "perplexity accuracy";
}

const struct configurable causal_lm = {
    .name = "CausalLM",
    .type = TYPE_TASK,
    .hooks = &(const struct task_hooks){prepare_causal_lm, build_causal_lm, describe_causal_lm,
                                        language_metrics},
    .doc = "Each token predicts the next. Text is packed into rows of `train.max_length` tokens.",
    .params = (const struct param[]){{0}},
};

static bool prepare_masked_lm(struct experiment *experiment, struct object *task) {
    struct diag *diag = experiment->diag;
    const char *sentence_task = arg_string(task, "sentence_task");
    experiment->task = (struct ginc_task){
        &ginc_masked_lm, .text_count = 1, .mask_rate = arg_real(task, "mask_rate"),
        .has_sentence_task = sentence_task,
        .swaps_sentences = sentence_task && equal(sentence_task, "sentence_order")};
    experiment->scored_share = experiment->task.mask_rate;
    if (experiment->model.is_causal || experiment->tokens.mask_id == NO_TOKEN)
        return diag_error(diag, arg_span(experiment->train, "task"),
                          "MaskedLM needs an encoder, and a tokenizer with a mask token");
    if (sentence_task && !experiment->model.architecture->sentence_head)
        return diag_error(diag, arg_span(task, "sentence_task"),
                          "this architecture has no head for a sentence task");
    if (sentence_task && experiment->settings.max_length < experiment->tokens.templates[1].count)
        return diag_error(diag, arg_span(experiment->train, "max_length"),
                          "train.max_length leaves no room for two sentences");
    return check_sources(experiment, true, NULL);
}

static void build_masked_lm(struct graph *g, const struct experiment *experiment,
                            struct node *encoded) {
    const struct transformer *model = &experiment->model;
    score_tokens(g, model, encoded);
    if (!experiment->task.has_sentence_task)
        return;
    struct node *pooled = pool(g, model, encoded);
    g->scope = "sentences";
    g->outputs[GINC_LOGITS] =
        dense(g, model, pooled, (struct dense){model->architecture->sentence_head, 2});
    g->outputs[GINC_LOSSES] = cross_entropy(g, g->outputs[GINC_LOGITS], input(g, GINC_LABELS));
}

static void describe_masked_lm(const struct experiment *experiment, json_t *config) {
    json_object_set_new(
        config, "architectures",
        json_pack("[s+]", experiment->model.architecture->class_prefix,
                  experiment->task.has_sentence_task ? "ForPreTraining" : "ForMaskedLM"));
}

const struct configurable masked_lm = {
    .name = "MaskedLM",
    .other_name = "mlm",
    .type = TYPE_TASK,
    .hooks = &(const struct task_hooks){prepare_masked_lm, build_masked_lm, describe_masked_lm,
                                        language_metrics},
    .doc =
        "BERT's pre-training. Text is packed into full rows, and masks are drawn afresh each time.",
    .params =
        (const struct param[]){
            {"mask_rate", TYPE_FLOAT, "0.15", "(0, 1]",
             .doc = "The share of tokens to predict. Of those, a tenth stay, and a tenth become "
                    "random ones."},
            {"sentence_task", TYPE_STRING | TYPE_NONE, "None", "next_sentence|sentence_order",
             .doc = "Cuts each row in two, and half the time replaces the second part, or swaps "
                    "the two."},
            {0},
        },
};
