/* From a text to its target. An example's extras are the target's length and its ids. For
 * evaluation its text follows, since the tokens may not spell all of it. T5X's files
 * also show the input's text, which then comes last. */
#include "tasks/targets.h"

#include <string.h>

static bool add_target(struct example_maker *maker, const struct row *row,
                       struct examples *examples, struct error *error) {
    size_t most = most_target_tokens(maker) - 1;
    token_list *target = &maker->texts[1];
    target->count = 0;
    (maker->tokenizer->cuts_left ? encode_end : encode_start)(
        maker->encoder, row->target, strlen(row->target), most + 1, target);
    if (target->count == 0)
        return fail(error, "%s:%zu: the tokenizer leaves nothing of this row's target", row->path,
                    row->line);
    bool is_cut = target->count > most;
    const struct token *kept = target->items + (is_cut && maker->tokenizer->cuts_left);
    size_t count = target->count - is_cut;
    APPEND(maker->extras, (int32_t)count + 1);
    for (size_t i = 0; i < count; i++)
        APPEND(maker->extras, kept[i].id);
    APPEND(maker->extras, maker->tokenizer->end_id);
    if (maker->purpose == FOR_EVALUATION)
        add_extra_text(maker, row->target);
    examples->totals.target_tokens += count + 1;
    examples->totals.truncated_targets += is_cut;
    for (size_t i = 0; i < count; i++)
        examples->totals.unknown_in_targets += kept[i].id == maker->tokenizer->unknown_id;
    return true;
}

static bool add_text(struct example_maker *maker, const struct row *row, struct examples *examples,
                     struct error *error) {
    if (row->numbers)
        return fail(error, "%s: TextToText takes text, not TFRecord files", row->path);
    if (!frame_row(maker, row, examples, error))
        return false;
    if (maker->task->lacks_targets) {
        APPEND(maker->extras, 0);
        add_extra_text(maker, "");
    } else if (maker->purpose != FOR_PREDICTION && !add_target(maker, row, examples, error)) {
        return false;
    }
    if (maker->purpose == FOR_EVALUATION && maker->task->input_length)
        add_extra_text(maker, row->text[0]);
    commit_example(maker, examples);
    return true;
}

const char *reference_text(struct example example) {
    const int32_t *text = example.extras + 1 + example.extras[0];
    return read_extra_text(&text);
}

const char *input_text(struct example example) {
    const int32_t *text = example.extras + 1 + example.extras[0];
    read_extra_text(&text);
    return read_extra_text(&text);
}

static struct pair_lengths measure(const struct ginc_task *task, struct example example) {
    (void)task;
    return (struct pair_lengths){.input = example.length, .target = (size_t)example.extras[0]};
}

static void show_answer(const struct example_maker *maker, struct example example,
                        byte_array *text) {
    decode_tokens(maker->tokenizer, example.extras + 1, (size_t)example.extras[0], text);
}

static void lay_out(struct batch *batch, const struct examples *examples, size_t index) {
    struct example example = example_at(examples, index);
    lay_out_pair(batch, example, example.extras + 1, (size_t)example.extras[0]);
}

const struct ginc_task_kind ginc_text_to_text = {
    .name = "text_to_text",
    .rows = ROWS_WITH_TARGETS,
    .add_row = add_text,
    .show_answer = show_answer,
    .find_ports = find_target_ports,
    .lay_out = lay_out,
    .begin = begin_targets,
    .observe = observe_targets,
    .end = end_targets,
    .fields = target_fields,
    .measure = measure,
};
