/* A tag for each word, scored at its first piece. A long sentence is cut between words into several
 * examples. Their extras are: whether it is the last, the count of words, each word's position and
 * tag, and for predictions each word's text. */
#include "tasks/ports.h"
#include "tasks/task.h"

#include <stdlib.h>
#include <string.h>

enum { IS_LAST, WORD_COUNT, WORDS };

struct window {
    token_list tokens;
    id_list words; /* position in `tokens`, and tag */
    byte_array texts;
};

static void close_window(struct example_maker *maker, struct window *window, bool is_last,
                         struct examples *examples) {
    frame_texts(maker, &window->tokens, 1);
    APPEND(maker->extras, is_last);
    APPEND(maker->extras, (int32_t)window->words.count / 2);
    for (size_t i = 0; i < window->words.count; i++)
        APPEND(maker->extras,
               window->words.items[i] + (i % 2 ? 0 : (int32_t)maker->text_starts[0]));
    for (size_t at = 0; maker->purpose == FOR_PREDICTION && at < window->texts.count;
         at += strlen(window->texts.items + at) + 1)
        add_extra_text(maker, window->texts.items + at);
    commit_example(maker, examples);
    window->tokens.count = window->words.count = window->texts.count = 0;
}

/* Tokenises the word with a space before it, as in running text. A word that gives no pieces gets
 * the unknown token. */
static void tokenize_word(struct example_maker *maker, struct item word) {
    const struct tokenizer *tokenizer = maker->tokenizer;
    char *spaced = format_string(" %.*s", (int)word.length, word.text);
    maker->texts[0].count = 0;
    encode_text(maker->encoder, spaced, word.length + 1, &maker->texts[0]);
    free(spaced);
    if (maker->texts[0].count == 0)
        APPEND(maker->texts[0],
               (struct token){tokenizer->unknown_id == NO_TOKEN ? 0 : tokenizer->unknown_id});
}

static bool add_sentence(struct example_maker *maker, const struct row *row,
                         struct examples *examples, struct error *error) {
    if (row->numbers)
        return fail(error, "%s: TokenClassification takes words, not TFRecord files", row->path);
    id_list tags = {0};
    struct window window = {0};
    size_t capacity = text_capacity(maker, 1), count = 0;
    bool ok = !row->label || read_labels(maker->task, row, " \t", &tags, error), is_cut = false;
    for (struct item word = first_item(row->text[0]); ok && next_item(&word, " \t\n"); count++) {
        const token_list *pieces = &maker->texts[0];
        tokenize_word(maker, word);
        if (window.tokens.count && window.tokens.count + pieces->count > capacity)
            close_window(maker, &window, false, examples);
        APPEND(window.words, (int32_t)window.tokens.count);
        APPEND(window.words, count < tags.count ? tags.items[count] : 0);
        for (size_t i = 0; i < pieces->count && i < capacity; i++)
            APPEND(window.tokens, pieces->items[i]);
        is_cut |= pieces->count > capacity;
        append_bytes(&window.texts, word.text, word.length);
        append_bytes(&window.texts, "", 1);
    }
    close_window(maker, &window, true, examples);
    examples->totals.truncated += is_cut;
    ok = ok && (!row->label || count == tags.count ||
                fail(error, "%s:%zu: there are %zu words but %zu tags", row->path, row->line, count,
                     tags.count));
    free(tags.items);
    free(window.tokens.items);
    free(window.words.items);
    free(window.texts.items);
    return ok;
}

static void *find_ports(struct batch *batch) {
    struct task_ports *ports = find_task_ports(batch, WITH_SCORED_TOKENS);
    ports->logits = batch_output(batch, "logits", ports->scored, batch->task->label_count);
    return ports;
}

static void lay_out(struct batch *batch, const struct examples *examples, size_t index) {
    struct example example = example_at(examples, index);
    token_stream_add(ports_of(batch)->text, batch, example);
    for (const int32_t *word = example.extras + WORDS;
         word < example.extras + WORDS + 2 * example.extras[WORD_COUNT]; word += 2)
        score_token(batch, (size_t)word[0], word[1]);
}

struct scores {
    id_list tags[2]; /* of the sentence at hand: actual, then predicted */
    json_t *words;
    struct tally entities;
    double right, total, sentences;
};

static void *begin(const struct ginc_task *task) {
    (void)task;
    struct scores *scores = allocate(1, sizeof *scores);
    scores->words = json_array();
    return scores;
}

static const char *type_of(const char *tag) {
    const char *rest = tag + (*tag != '\0'), *dash = strchr(rest, '-');
    return dash ? dash + 1 : rest;
}

/* seqeval's default rules, at the boundary before word `i`. */
struct boundary {
    bool closes, opens;
    const char *closed_type;
};

static struct boundary boundary_before(const struct ginc_task *task, const id_list *tags,
                                       size_t i) {
    const char *before = i ? task->labels[tags->items[i - 1]] : "O",
               *tag = i < tags->count ? task->labels[tags->items[i]] : "O";
    bool changes = strcmp(type_of(before), type_of(tag)) != 0;
    return (struct boundary){
        .closes = strchr("ES", *before) || (strchr("BI", *before) && strchr("BSO", *tag)) ||
                  (!strchr("O.", *before) && changes),
        .opens = strchr("BS", *tag) || (strchr("ESO", *before) && strchr("EI", *tag)) ||
                 (!strchr("O.", *tag) && changes),
        .closed_type = type_of(before),
    };
}

static void count_entities(const struct ginc_task *task, struct scores *scores) {
    size_t starts[2] = {0};
    for (size_t i = 0; i <= scores->tags[0].count; i++) {
        struct boundary actual = boundary_before(task, &scores->tags[0], i),
                        predicted = boundary_before(task, &scores->tags[1], i);
        scores->entities.actual += actual.closes;
        scores->entities.predicted += predicted.closes;
        scores->entities.right += actual.closes && predicted.closes && starts[0] == starts[1] &&
                                  !strcmp(actual.closed_type, predicted.closed_type);
        starts[0] = actual.opens ? i : starts[0];
        starts[1] = predicted.opens ? i : starts[1];
    }
}

static void observe(struct task_evaluator *evaluator, struct example example,
                    const struct batch *batch, size_t place) {
    const struct ginc_task *task = evaluator->task;
    struct scores *scores = evaluator->state;
    size_t count = (size_t)example.extras[WORD_COUNT];
    const int32_t *texts = example.extras + WORDS + 2 * count;
    const float *logits = floats_of_example(ports_of(batch)->logits, place);
    for (size_t i = 0; i < count; i++, scores->total++) {
        int32_t actual = example.extras[WORDS + 2 * i + 1];
        int32_t predicted =
            (int32_t)index_of_largest(logits + i * task->label_count, task->label_count);
        APPEND(scores->tags[0], actual);
        APPEND(scores->tags[1], predicted);
        scores->right += actual == predicted;
        if (evaluator->predictions)
            json_array_append_new(scores->words, json_string(read_extra_text(&texts)));
    }
    if (!example.extras[IS_LAST])
        return;
    count_entities(task, scores);
    json_t *tags = json_array();
    for (size_t i = 0; evaluator->predictions && i < scores->tags[1].count; i++)
        json_array_append_new(tags, json_string(task->labels[scores->tags[1].items[i]]));
    json_array_append_new(evaluator->predictions,
                          json_pack("{so so}", "words", scores->words, "tags", tags));
    scores->words = json_array();
    scores->sentences++;
    scores->tags[0].count = scores->tags[1].count = 0;
}

static double share(double part, double whole) {
    return whole ? part / whole : 0;
}

static void end(struct task_evaluator *evaluator, json_t *metrics) {
    struct scores *scores = evaluator->state;
    struct tally entities = scores->entities;
    json_object_update_new(
        metrics, json_pack("{sI sf sf sf sf}", "eval_examples", (json_int_t)scores->sentences,
                           "eval_precision", share(entities.right, entities.predicted),
                           "eval_recall", share(entities.right, entities.actual), "eval_f1",
                           f1_of(entities), "eval_accuracy", share(scores->right, scores->total)));
    free(scores->tags[0].items);
    free(scores->tags[1].items);
    json_decref(scores->words);
    free(scores);
}

const struct ginc_task_kind ginc_token_classification = {
    .name = "token_classification",
    .rows = ROWS_OF_WORDS,
    .add_row = add_sentence,
    .find_ports = find_ports,
    .lay_out = lay_out,
    .begin = begin,
    .observe = observe,
    .end = end,
};
