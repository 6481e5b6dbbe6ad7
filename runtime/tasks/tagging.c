/* A tag for each word, scored at its first piece. A long sentence is cut between words into several
 * examples. Their extras are: whether it is the last, the count of words, each word's position and
 * tag, and for predictions each word's text. The last example of raw text goes on with that text,
 * and with the byte at which each of its words begins. */
#include "tasks/entities.h"
#include "tasks/ports.h"
#include "tasks/task.h"

#include <stdlib.h>
#include <string.h>

enum { IS_LAST, WORD_COUNT, WORDS };

struct window {
    token_list tokens;
    id_list words; /* position in `tokens`, and tag */
    byte_array texts;
    const char *raw_text; /* or null, if the words came apart */
    id_list begins;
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
    if (is_last && window->raw_text) {
        add_extra_text(maker, window->raw_text);
        for (size_t i = 0; i < window->begins.count; i++)
            APPEND(maker->extras, window->begins.items[i]);
    }
    commit_example(maker, examples);
    window->tokens.count = window->words.count = window->texts.count = 0;
}

/* Tokenises the word with a space before it, as in running text. A word that gives no pieces gets
 * the unknown token. */
static void tokenize_word(struct example_maker *maker, const char *word) {
    const struct tokenizer *tokenizer = maker->tokenizer;
    char *spaced = format_string(" %s", word);
    maker->texts[0].count = 0;
    encode_text(maker->encoder, spaced, strlen(spaced), &maker->texts[0]);
    free(spaced);
    if (maker->texts[0].count == 0)
        APPEND(maker->texts[0],
               (struct token){tokenizer->unknown_id == NO_TOKEN ? 0 : tokenizer->unknown_id});
}

/* Returns whether the word had to be cut. */
static bool add_raw_word(struct example_maker *maker, struct window *window, struct text_word word,
                         const token_list *pieces, struct examples *examples) {
    size_t capacity = text_capacity(maker, 1);
    if (window->tokens.count && window->tokens.count + pieces->count > capacity)
        close_window(maker, window, false, examples);
    APPEND(window->words, (int32_t)window->tokens.count);
    APPEND(window->words, 0);
    for (size_t i = 0; i < pieces->count && i < capacity; i++)
        APPEND(window->tokens, pieces->items[i]);
    append_bytes(&window->texts, window->raw_text + word.begin, word.end - word.begin);
    append_bytes(&window->texts, "", 1);
    APPEND(window->begins, (int32_t)word.begin);
    return pieces->count > capacity;
}

/* The text is tokenised whole, and then cut into words. */
static void add_raw_text(struct example_maker *maker, const char *text, struct examples *examples) {
    token_list *tokens = &maker->texts[0];
    word_list words = {0};
    struct window window = {.raw_text = text};
    bool is_cut = false;
    encode_words(maker->encoder, text, tokens, &words);
    for (size_t i = 0; i < words.count; i++) {
        size_t first = words.items[i].first_token,
               end = i + 1 < words.count ? words.items[i + 1].first_token : tokens->count;
        token_list pieces = {.items = tokens->items + first, .count = end - first};
        is_cut |= add_raw_word(maker, &window, words.items[i], &pieces, examples);
    }
    close_window(maker, &window, true, examples);
    examples->totals.truncated += is_cut;
    free(words.items);
    free(window.tokens.items);
    free(window.words.items);
    free(window.texts.items);
    free(window.begins.items);
}

static bool add_sentence(struct example_maker *maker, const struct row *row,
                         struct examples *examples, struct error *error) {
    if (row->numbers)
        return fail(error, "%s: TokenClassification takes words, not TFRecord files", row->path);
    if (!row->words.first) {
        add_raw_text(maker, row->text[0], examples);
        return true;
    }
    id_list tags = {0};
    struct window window = {0};
    size_t capacity = text_capacity(maker, 1), count = 0;
    bool ok = read_labels(maker->task, &maker->labels, row, &tags, error), is_cut = false;
    FOR_EACH_TEXT (word, row->words) {
        const token_list *pieces = &maker->texts[0];
        tokenize_word(maker, word);
        if (window.tokens.count && window.tokens.count + pieces->count > capacity)
            close_window(maker, &window, false, examples);
        APPEND(window.words, (int32_t)window.tokens.count);
        APPEND(window.words, count < tags.count ? tags.items[count++] : 0);
        for (size_t i = 0; i < pieces->count && i < capacity; i++)
            APPEND(window.tokens, pieces->items[i]);
        is_cut |= pieces->count > capacity;
        append_bytes(&window.texts, word, strlen(word) + 1);
    }
    close_window(maker, &window, true, examples);
    examples->totals.truncated += is_cut;
    free(tags.items);
    free(window.tokens.items);
    free(window.words.items);
    free(window.texts.items);
    return ok;
}

/* A word's pieces run to the next word, or to the special tokens at the end. */
static void show_answer(const struct example_maker *maker, struct example example,
                        byte_array *text) {
    const int32_t *words = example.extras + WORDS;
    for (int32_t i = 0, count = example.extras[WORD_COUNT]; i < count; i++, words += 2) {
        size_t first = (size_t)words[0], end = i + 1 < count ? (size_t)words[2] : example.length;
        while (end > first + 1 && is_special_token(maker->tokenizer, example.tokens[end - 1]))
            end--;
        append_text_to(text, " ", "");
        decode_tokens(maker->tokenizer, example.tokens + first, end - first, text);
        append_text_to(text, "/", maker->task->labels[words[1]]);
    }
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
    id_list tags[2];    /* of the sentence at hand: actual, then predicted */
    tagged_words words; /* likewise, for a prediction; its spans come last */
    json_t *spellings;
    struct tally entities;
    double right, total, sentences;
};

static void *begin(const struct ginc_task *task) {
    (void)task;
    struct scores *scores = allocate(1, sizeof *scores);
    scores->spellings = json_array();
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

static double probability_of(const float *logits, size_t count, size_t index) {
    double *probabilities = allocate(count, sizeof(double));
    softmax_of(logits, count, probabilities);
    double probability = probabilities[index];
    free(probabilities);
    return probability;
}

/* `raw` is the rest of the extras, or null. Then the text is the words, with a space between. */
static json_t *prediction(const struct ginc_task *task, struct scores *scores, const int32_t *raw) {
    const char *text = raw ? read_extra_text(&raw) : NULL;
    byte_array joined = {0};
    json_t *tags = json_array();
    for (size_t i = 0; i < scores->words.count; i++) {
        struct tagged_word *word = &scores->words.items[i];
        const json_t *spelling = json_array_get(scores->spellings, i);
        append_bytes(&joined, " ", i > 0);
        word->begin = raw ? (size_t)raw[i] : joined.count;
        word->end = word->begin + json_string_length(spelling);
        append_bytes(&joined, json_string_value(spelling), json_string_length(spelling));
        json_array_append_new(tags, json_string(word->tag));
    }
    json_t *whole = json_pack("{so so so*}", "words", scores->spellings, "tags", tags, "entities",
                              list_entities(task, text ? text : joined.items, &scores->words));
    scores->spellings = json_array();
    scores->words.count = 0;
    free(joined.items);
    return whole;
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
        if (!evaluator->predictions)
            continue;
        json_array_append_new(scores->spellings, json_string(read_extra_text(&texts)));
        APPEND(scores->words,
               (struct tagged_word){.tag = task->labels[predicted],
                                    .score = probability_of(logits + i * task->label_count,
                                                            task->label_count, (size_t)predicted)});
    }
    if (!example.extras[IS_LAST])
        return;
    count_entities(task, scores);
    bool is_raw = texts < example.extras + example.extra_count;
    if (evaluator->predictions)
        json_array_append_new(evaluator->predictions,
                              prediction(task, scores, is_raw ? texts : NULL));
    scores->sentences++;
    scores->tags[0].count = scores->tags[1].count = 0;
}

static double share(double part, double whole) {
    return whole ? part / whole : 0;
}

static void end(struct task_evaluator *evaluator, json_t *metrics) {
    struct scores *scores = evaluator->state;
    struct tally entities = scores->entities;
    json_object_set_new(metrics, "eval_examples", json_integer((json_int_t)scores->sentences));
    if (has_named_tags(evaluator->task))
        json_object_update_new(
            metrics, json_pack("{sf sf sf}", "eval_precision",
                               share(entities.right, entities.predicted), "eval_recall",
                               share(entities.right, entities.actual), "eval_f1", f1_of(entities)));
    json_object_set_new(metrics, "eval_accuracy", json_real(share(scores->right, scores->total)));
    free(scores->tags[0].items);
    free(scores->tags[1].items);
    free(scores->words.items);
    json_decref(scores->spellings);
    free(scores);
}

static const struct prediction_field *fields(const struct ginc_task *task) {
    (void)task;
    static const struct prediction_field all[] = {{"words"}, {"tags"}, {"entities"}, {0}};
    return all;
}

const struct ginc_task_kind ginc_token_classification = {
    .name = "token_classification",
    .rows = ROWS_OF_WORDS,
    .add_row = add_sentence,
    .show_answer = show_answer,
    .find_ports = find_ports,
    .lay_out = lay_out,
    .begin = begin,
    .observe = observe,
    .end = end,
    .fields = fields,
};
