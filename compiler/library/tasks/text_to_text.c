/* An encoder-decoder's tasks. */
#include "support/text.h"
#include "library/library.h"
#include "library/tasks/losses.h"
#include "tasks/span_corruption.h"

static bool prepare_decoder(struct experiment *experiment, struct object *task,
                            size_t target_length, struct span length_span) {
    struct diag *diag = experiment->diag;
    struct model *model = &experiment->model;
    if (!model->decoder.build)
        return diag_error_hint(
            diag, experiment->head.span,
            model->is_causal ? "CausalLM with Dataset.target trains such a model on the same rows"
                             : "use a T5 model, or compose an EncoderDecoder",
            "%s needs an encoder-decoder, but this model is only %s", experiment->head.name,
            model->is_causal ? "a decoder" : "an encoder");
    if (experiment->tokens.end_id == NO_TOKEN)
        return diag_error(diag, experiment->head.span,
                          "%s needs a tokenizer with an end token, such as </s>",
                          experiment->head.name);
    const struct text_template *frame = experiment->tokens.templates;
    if (frame->count != 2 || frame->items[1] != experiment->tokens.end_id)
        return diag_error_hint(diag, experiment->spans.model,
                               "a train.tokenizer of your own gets that frame",
                               "%s needs the end token after each text and nothing else, but this "
                               "model's tokenizer frames texts otherwise",
                               experiment->head.name);
    if (model->start_id >= model->vocabulary)
        return diag_error(diag, experiment->spans.model,
                          "decoder_start_token_id, %zu, is past the model's %zu tokens",
                          model->start_id, model->vocabulary);
    if (model->max_target_length && target_length > model->max_target_length)
        return diag_error(diag, length_span,
                          "targets of %zu tokens are past the decoder's table of %zu positions",
                          target_length, model->max_target_length);
    struct ginc_settings *settings = &experiment->settings;
    size_t examples = settings->eval_batch_size > settings->batch_size ? settings->eval_batch_size
                                                                       : settings->batch_size;
    if (examples * target_length > INT32_MAX)
        return diag_error(diag, length_span,
                          "a batch of %zu targets of %zu tokens is past the limit of 2^31 tokens",
                          examples, target_length);
    settings->max_target_length = target_length;
    experiment->task.start_token = (uint32_t)model->start_id;
    read_token_loss(&experiment->head, task);
    if (experiment->pretrained)
        untie_if_different(experiment->pretrained, model);
    return true;
}

static uint32_t read_metrics(struct arena *arena, const struct object *task) {
    value_list names = arg_items(arena, task, "metrics");
    uint32_t metrics = 0;
    for (size_t i = 0; i < names.count; i++)
        metrics |= equal(names.items[i]->text, "bleu")          ? GINC_BLEU
                   : equal(names.items[i]->text, "exact_match") ? GINC_EXACT_MATCH
                                                                : GINC_ROUGE;
    return metrics;
}

static bool prepare_text_to_text(struct experiment *experiment, struct evaluator *evaluator,
                                 struct object *task) {
    (void)evaluator;
    bool is_t5x = equal(arg_string(task, "beam_search"), "t5x");
    if (arg_is_none(task, "max_target_length"))
        infer_arg(
            task, "max_target_length",
            value_int(experiment->arena, (int64_t)experiment->settings.max_length, task->span));
    experiment->task = (struct ginc_task){&ginc_text_to_text,
                                          .text_count = 1,
                                          .text_metrics = read_metrics(experiment->arena, task),
                                          .num_beams = arg_size(task, "num_beams"),
                                          .length_penalty = !arg_is_none(task, "length_penalty")
                                                                ? arg_real(task, "length_penalty")
                                                            : is_t5x ? 0.6
                                                                     : 1,
                                          .searches_as_t5x = is_t5x};
    return prepare_decoder(experiment, task, arg_size(task, "max_target_length"),
                           arg_span(task, "max_target_length")) &&
           check_sources(experiment, true, true);
}

const struct configurable text_to_text = {
    .name = "TextToText",
    .type = TYPE_TASK,
    .hooks = &(const struct task_hooks){prepare_text_to_text, &encoder_decoder_head},
    .doc =
        "An encoder-decoder learns to write each row's target, as in translating or summarising.",
    .params =
        (const struct param[]){
            {"max_target_length", TYPE_INT | TYPE_NONE, "None", "[2, 1e6]",
             .doc = "Targets are cut to this many tokens, the end token included, and decoding "
                    "stops there. None is `train.max_length`."},
            {"metrics", TYPE_STRING | TYPE_OR_LIST, "['bleu', 'rouge', 'exact_match']",
             "bleu|rouge|rouge1|rouge2|rougeL|exact_match",
             .doc = "Evaluation decodes each row for these, so `[]` is much faster. Any ROUGE "
                    "gives all three."},
            {"num_beams", TYPE_INT, "1", "[1, 1000]",
             .doc = "For evaluation, `predict` and `generate`. One is greedy."},
            {"length_penalty", TYPE_FLOAT | TYPE_NONE, "None", "[-100, 100]",
             .doc = "A beam's log-probability is divided by its length to this power. None is 1, "
                    "or for T5X's search 0.6."},
            {"beam_search", TYPE_STRING, "'transformers'", "transformers|t5x",
             .doc = "Whose rules to follow. T5X takes (5 + length) / 6 for the length, and even "
                    "its one beam is not greedy."},
            TOKEN_LOSS_PARAMS,
            {0},
        },
};

/* T5's sentinels count down from <extra_id_0>. Without those, the last ordinary tokens serve. */
static uint32_t find_first_sentinel(const struct experiment *experiment) {
    struct error ignored;
    struct tokenizer *tokenizer = tokenizer_open(&experiment->tokenizer, &ignored);
    int32_t last = (int32_t)tokenizer->vocabulary_size - 1, id = last;
    while (id > 0 && !(ends_with(token_text(tokenizer, id), "<extra_id_0>") &&
                       ends_with(token_text(tokenizer, id - 1), "<extra_id_1>")))
        id--;
    if (id == 0) {
        for (id = last; id > 0 && is_special_token(tokenizer, id);)
            id--;
        diag_note(experiment->diag, (struct span){0},
                  "as in T5X, the sentinels reuse the tokenizer's last ordinary ids, from %d down",
                  id);
    }
    tokenizer_close(tokenizer);
    return (uint32_t)id;
}

static bool prepare_span_corruption(struct experiment *experiment, struct evaluator *evaluator,
                                    struct object *task) {
    (void)evaluator;
    struct ginc_task *settled = &experiment->task;
    *settled = (struct ginc_task){&ginc_span_corruption, .text_count = 1,
                                  .mask_rate = arg_real(task, "noise_density"),
                                  .mean_span_length = arg_real(task, "mean_noise_span_length")};
    settled->piece_length = longest_piece(settled, experiment->settings.max_length);
    struct noise noise = count_noise(settled, settled->piece_length);
    if (!prepare_decoder(experiment, task, noise.tokens + noise.spans + 1,
                         experiment->spans.max_length))
        return false;
    settled->first_sentinel = find_first_sentinel(experiment);
    if (noise.spans > settled->first_sentinel)
        return diag_error_hint(
            experiment->diag, experiment->spans.max_length,
            "lower train.max_length, or raise SpanCorruption.mean_noise_span_length",
            "a row has %zu spans, and the tokenizer has too few ids for their sentinels",
            noise.spans);
    return check_sources(experiment, true, false);
}

const struct configurable span_corruption = {
    .name = "SpanCorruption",
    .type = TYPE_TASK,
    .hooks = &(const struct task_hooks){prepare_span_corruption, &encoder_decoder_head},
    .doc = "T5's pre-training. Sentinels replace spans of the text, and the decoder writes those "
           "spans. Text is packed so that the inputs fill `train.max_length`, and the spans are "
           "drawn afresh each time.",
    .params =
        (const struct param[]){
            {"noise_density", TYPE_FLOAT, "0.15", "(0, 0.95]",
             .doc = "The share of tokens that the spans take."},
            {"mean_noise_span_length", TYPE_FLOAT, "3.0", "[1, 1e6]", .doc = "In tokens."},
            TOKEN_LOSS_PARAMS,
            {0},
        },
};
