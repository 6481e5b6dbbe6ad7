/* Masked language modelling, with masks drawn afresh each time, and optionally a sentence-pair
 * task. A READY example already has its special tokens. Its extras are READY, its sentence label,
 * and then, if its masks are fixed, their positions and their ids. */
#include "support/random.h"
#include "tasks/ports.h"
#include "tasks/task.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SENTENCE_LABEL = 1, FIXED_MASKS, STREAM_OF_MASKS = 1 << 30 };

static bool add_tokenized(struct example_maker *maker, const struct row *row,
                          struct examples *examples, struct error *error) {
    const char *label = row->labels.count == 1 ? row->labels.first : "";
    bool has_label = !strcmp(label, "0") || !strcmp(label, "1");
    if (maker->task->has_sentence_task && !has_label && maker->purpose != FOR_PREDICTION)
        return fail(error, "%s: record %zu lacks next_sentence_labels of 0 or 1", row->path,
                    row->line);
    if (!frame_row(maker, row, examples, error))
        return false;
    APPEND(maker->extras, READY);
    APPEND(maker->extras, has_label && *label == '1');
    for (size_t i = 0; i < 2 * (size_t)row->position_count; i++)
        APPEND(maker->extras, row->numbers[row->id_count + i]);
    commit_example(maker, examples);
    return true;
}

/* Some tokenizers take the mask's spelling for plain text. For those it is found here. */
static void encode_prompt(struct example_maker *maker, const char *text) {
    int32_t mask = maker->tokenizer->mask_id;
    const char *spelling = token_text(maker->tokenizer, mask);
    token_list *tokens = &maker->texts[0];
    tokens->count = maker->texts[1].count = 0;
    encode_text(maker->encoder, spelling, strlen(spelling), tokens);
    bool knows_mask = tokens->count == 1 && tokens->items[0].id == mask;
    tokens->count = 0;
    /* One more than fits shows that it is cut. */
    size_t most = maker->tokenizer->cuts_left ? SIZE_MAX : text_capacity(maker, 1) + 1;
    for (const char *found; !knows_mask && tokens->count < most && (found = strstr(text, spelling));
         text = found + strlen(spelling)) {
        encode_start(maker->encoder, text, (size_t)(found - text), most, tokens);
        APPEND(*tokens, (struct token){mask});
    }
    encode_start(maker->encoder, text, strlen(text), most, tokens);
}

static void add_prompt(struct example_maker *maker, const char *text, struct examples *examples) {
    int32_t mask = maker->tokenizer->mask_id;
    encode_prompt(maker, text);
    examples->totals.truncated += truncate_texts(maker, 1);
    frame_texts(maker, maker->texts, 1);
    APPEND(maker->extras, READY);
    APPEND(maker->extras, 0);
    for (int are_ids = 0; are_ids <= 1; are_ids++)
        for (size_t i = 0; i < maker->ids.count; i++)
            if (maker->ids.items[i] == mask)
                APPEND(maker->extras, are_ids ? mask : (int32_t)i);
    APPEND(maker->extras, -1); /* makes the count odd: masks are fixed, even if there are none */
    commit_example(maker, examples);
}

static bool add_text(struct example_maker *maker, const struct row *row, struct examples *examples,
                     struct error *error) {
    if (row->numbers)
        return add_tokenized(maker, row, examples, error);
    if (maker->purpose == FOR_PREDICTION)
        add_prompt(maker, row->text[0], examples);
    else
        add_piece(maker, row, examples);
    return true;
}

static void pack(struct example_maker *maker, const struct example *piece,
                 struct examples *examples) {
    size_t texts = 1 + maker->task->has_sentence_task;
    pack_pieces(maker, piece, text_capacity(maker, texts), texts, examples);
}

static uint64_t draw(uint64_t *key, uint64_t bound) {
    return (*key = derive_key(*key, 0)) % bound;
}

/* Returns the sentence label: 1 if the second text does not follow the first. */
static int32_t choose_texts(const struct batch *batch, const struct examples *examples,
                            size_t index, uint64_t *key, struct example texts[2]) {
    struct example whole = texts[0] = example_at(examples, index);
    uint32_t breaks = whole.extra_count - 1, count = (uint32_t)examples->starts.count;
    uint32_t cut = breaks ? (uint32_t)whole.extras[1 + draw(key, breaks)]
                          : 1 + (uint32_t)draw(key, whole.length - 1);
    texts[0].length = cut;
    texts[1] = (struct example){whole.tokens + cut, .length = whole.length - cut};
    if (draw(key, 2) == 0)
        return 0;
    if (batch->task->swaps_sentences || count == 1) {
        texts[0] = texts[1];
        texts[1] = (struct example){whole.tokens, .length = cut};
        return 1;
    }
    /* The random second text starts at the start of a line if it can, as a true one would. */
    struct example other = example_at(examples, (index + 1 + draw(key, count - 1)) % count);
    uint32_t from = other.length > texts[1].length ? other.length - texts[1].length : 0;
    for (uint32_t i = other.extra_count - 1;
         breaks && other.extras[0] == TO_PACK && i < other.extra_count; i--) {
        if ((uint32_t)other.extras[i] <= from) {
            from = (uint32_t)other.extras[i];
            break;
        }
    }
    texts[1] =
        (struct example){other.tokens + from,
                         .length = other.length < texts[1].length ? other.length : texts[1].length};
    return 1;
}

static void frame(const struct batch *batch, const struct example texts[2], id_list *ids,
                  uint32_t *second_type_from) {
    const struct text_template *template =
        &batch->tokenizer->templates[batch->task->has_sentence_task];
    for (size_t i = 0; i < template->count; i++) {
        int32_t item = template->items[i];
        *second_type_from =
            i == template->second_type_from ? (uint32_t)ids->count : *second_type_from;
        for (size_t t = 0; t < (item >= 0 ? 1 : texts[item == SECOND_TEXT].length); t++)
            APPEND(*ids, item >= 0 ? item : texts[item == SECOND_TEXT].tokens[t]);
    }
}

/* The number of masks is rounded at random, so that short texts are masked at the same rate. */
static void mask_tokens(struct batch *batch, int32_t *ids, size_t length, uint64_t *key) {
    const struct tokenizer *tokenizer = batch->tokenizer;
    size_t left = 0;
    for (size_t i = 0; i < length; i++)
        left += !is_special_token(tokenizer, ids[i]);
    size_t wanted =
        (size_t)(batch->task->mask_rate * (double)left + (double)draw(key, 1 << 30) * 0x1p-30);
    for (size_t i = 0; i < length && wanted && left; i++) {
        if (is_special_token(tokenizer, ids[i]) || draw(key, left--) >= wanted)
            continue;
        wanted--;
        score_token(batch, i, ids[i]);
        uint64_t tenth = draw(key, 10);
        if (tenth < 8)
            ids[i] = tokenizer->mask_id;
        while (tenth == 8 &&
               is_special_token(tokenizer, ids[i] = (int32_t)draw(key, tokenizer->vocabulary_size)))
            continue;
    }
}

static void *find_ports(struct batch *batch) {
    bool has_sentence_task = batch->task->has_sentence_task;
    struct task_ports *ports = find_task_ports(batch, WITH_SCORED_TOKENS | WITH_GUESSES |
                                                          (has_sentence_task ? WITH_LABELS : 0));
    if (has_sentence_task)
        ports->logits = batch_output(batch, "logits", batch->examples, 2);
    return ports;
}

static void lay_out(struct batch *batch, const struct examples *examples, size_t index) {
    const struct task_ports *ports = ports_of(batch);
    struct example example = example_at(examples, index), texts[2] = {example};
    bool has_sentence_task = batch->task->has_sentence_task, is_ready = example.extras[0] == READY;
    uint64_t key = derive_key(batch->example_key, STREAM_OF_MASKS);
    int32_t label = is_ready            ? example.extras[SENTENCE_LABEL]
                    : has_sentence_task ? choose_texts(batch, examples, index, &key, texts)
                                        : 0;
    id_list framed = {0};
    if (!is_ready) {
        frame(batch, texts, &framed, &example.second_type_from);
        example.tokens = framed.items;
        example.length = (uint32_t)framed.count;
    }
    int32_t *ids = token_stream_add(ports->text, batch, example);
    free(framed.items);
    if (has_sentence_task) {
        ports->labels->ints[current_example(batch)] = label;
        ports->loss_weights->floats[current_example(batch)] = 1;
    }
    if (!is_ready || example.extra_count == FIXED_MASKS) {
        mask_tokens(batch, ids, example.length, &key);
        return;
    }
    size_t count = (example.extra_count - FIXED_MASKS) / 2;
    for (const int32_t *position = example.extras + FIXED_MASKS;
         position < example.extras + FIXED_MASKS + count; position++)
        score_token(batch, (size_t)*position, position[count]);
}

struct scores {
    double right, total, loss, sentences_right, sentences;
};

static void *begin(const struct ginc_task *task) {
    (void)task;
    return allocate(1, sizeof(struct scores));
}

static void observe(struct task_evaluator *evaluator, struct example example,
                    const struct batch *batch, size_t place) {
    (void)example;
    struct scores *scores = evaluator->state;
    const struct task_ports *ports = ports_of(batch);
    size_t first = ports->scored->starts[place], end = ports->scored->starts[place + 1];
    size_t wanted = evaluator->top_k ? evaluator->top_k : GINC_GUESS_COUNT;
    json_t *masks = json_array();
    for (size_t s = first; s < end; s++, scores->total++) {
        const float *guesses = ports->guesses->floats + s * ports->guesses->cols;
        scores->right += guesses[0] == (float)ports->scored_labels->ints[s];
        scores->loss += ports->scored_losses->floats[s];
        json_t *list = json_array();
        for (size_t k = 0; evaluator->predictions && k < wanted; k++)
            json_array_append_new(list, describe_guess(evaluator->tokenizer, (int32_t)guesses[k],
                                                       guesses[GINC_GUESS_COUNT + k]));
        json_array_append_new(masks, list);
    }
    json_array_append_new(evaluator->predictions, json_pack("{so}", "masks", masks));
    if (evaluator->task->has_sentence_task) {
        scores->sentences++;
        scores->sentences_right += index_of_largest(floats_of_example(ports->logits, place), 2) ==
                                   (size_t)ports->labels->ints[place];
    }
}

static void end(struct task_evaluator *evaluator, json_t *metrics) {
    struct scores *scores = evaluator->state;
    double total = fmax(scores->total, 1);
    json_object_update_new(metrics, json_pack("{sf sf}", "eval_perplexity",
                                              exp(fmin(scores->loss / total, 700)), "eval_accuracy",
                                              scores->right / total));
    if (scores->sentences)
        json_object_set_new(metrics, "eval_sentence_accuracy",
                            json_real(scores->sentences_right / scores->sentences));
    free(scores);
}

static const struct prediction_field *fields(const struct ginc_task *task) {
    (void)task;
    static const struct prediction_field all[] = {{"masks"}, {0}};
    return all;
}

const struct ginc_task_kind ginc_masked_lm = {
    .name = "masked_lm",
    .rows = ROWS_OF_TEXT,
    .add_row = add_text,
    .pack = pack,
    .find_ports = find_ports,
    .lay_out = lay_out,
    .begin = begin,
    .observe = observe,
    .end = end,
    .fields = fields,
    .largest_top_k = GINC_GUESS_COUNT,
};
