/* Picks each question's answer from the logits of all its windows. */
#include "tasks/questions.h"

#include "tasks/ports.h"

#include <math.h>
#include <stdlib.h>

enum { LONGEST_ANSWER = 30 };

static void show_answer(const struct example_maker *maker, struct example example,
                        byte_array *text) {
    int32_t start = example.extras[ANSWER_START], end = example.extras[ANSWER_END];
    bool has_answer = start > 0 && end >= start && (uint32_t)end < example.length;
    decode_tokens(maker->tokenizer, example.tokens + (has_answer ? start : 0),
                  has_answer ? (size_t)(end - start) + 1 : 0, text);
}

/* Each token has a logit for the start of the answer, and one for its end. */
static void *find_ports(struct batch *batch) {
    struct task_ports *ports = find_task_ports(batch, WITH_TARGETS);
    ports->logits = batch_output(batch, "logits", ports->text->tokens, 2);
    return ports;
}

static void lay_out(struct batch *batch, const struct examples *examples, size_t index) {
    const struct task_ports *ports = ports_of(batch);
    struct example example = example_at(examples, index);
    size_t row = current_example(batch);
    token_stream_add(ports->text, batch, example);
    ports->loss_weights->floats[row] = 1;
    float *targets = floats_of_example(ports->targets, row);
    targets[0] = (float)example.extras[ANSWER_START];
    targets[1] = (float)example.extras[ANSWER_END];
}

struct search {
    double best, lowest_none;
    size_t begin, end; /* of the best span, in bytes */
};

struct scores {
    struct search search;
    double exact, f1, questions;
};

static const struct search new_search = {-INFINITY, INFINITY};

static void *begin(const struct ginc_task *task) {
    (void)task;
    struct scores *scores = allocate(1, sizeof *scores);
    scores->search = new_search;
    return scores;
}

static void search_window(struct search *search, struct example example, const float *logits) {
    const int32_t *tokens = example.extras + CONTEXT_TOKENS;
    size_t length = (size_t)example.extras[CONTEXT_LENGTH];
    search->lowest_none = fmin(search->lowest_none, (double)logits[0] + logits[1]);
    logits += 2 * (size_t)example.extras[CONTEXT_START];
    for (size_t start = 0; start < length; start++) {
        for (size_t end = start;
             tokens[3 * start + 2] && end < length && end < start + LONGEST_ANSWER; end++) {
            double score = (double)logits[2 * start] + logits[2 * end + 1];
            if (score > search->best)
                *search = (struct search){.best = score,
                                          .lowest_none = search->lowest_none,
                                          .begin = (size_t)tokens[3 * start],
                                          .end = (size_t)tokens[3 * end + 1]};
        }
    }
}

static json_int_t count_characters(const char *text, size_t bytes) {
    json_int_t count = 0;
    for (size_t i = 0; i < bytes; i++)
        count += (text[i] & 0xC0) != 0x80;
    return count;
}

static void observe(struct task_evaluator *evaluator, struct example example,
                    const struct batch *batch, size_t place) {
    struct scores *scores = evaluator->state;
    search_window(&scores->search, example, floats_of_example(ports_of(batch)->logits, place));
    if (!example.extras[IS_LAST_WINDOW])
        return;
    struct search found = scores->search;
    scores->search = new_search;
    if (evaluator->task->may_abstain && found.lowest_none > found.best)
        found = (struct search){found.lowest_none};
    const int32_t *texts =
        example.extras + CONTEXT_TOKENS + 3 * (size_t)example.extras[CONTEXT_LENGTH];
    const char *context = read_extra_text(&texts), *id = read_extra_text(&texts);
    while (found.begin < found.end && context[found.begin] == ' ')
        found.begin++;
    size_t length = found.end > found.begin ? found.end - found.begin : 0;
    struct answer_scores own = score_answer(context + found.begin, length, read_extra_list(texts));
    scores->exact += own.exact;
    scores->f1 += own.f1;
    scores->questions++;
    if (evaluator->predictions)
        json_array_append_new(
            evaluator->predictions,
            json_pack("{ss* so sI sI so}", "id", *id ? id : NULL, "answer",
                      json_lossy_string(context + found.begin, length), "start",
                      count_characters(context, found.begin), "end",
                      count_characters(context, found.begin + length), "logit",
                      isfinite(found.best) ? json_real(found.best) : json_null()));
}

static void end(struct task_evaluator *evaluator, json_t *metrics) {
    struct scores *scores = evaluator->state;
    double count = fmax(scores->questions, 1);
    json_object_update_new(metrics,
                           json_pack("{sI sf sf}", "eval_examples", (json_int_t)scores->questions,
                                     "eval_exact_match", scores->exact / count, "eval_f1",
                                     scores->f1 / count));
    free(scores);
}

static const struct prediction_field *fields(const struct ginc_task *task) {
    (void)task;
    static const struct prediction_field all[] = {{"id"},  {"answer"}, {"start"},
                                                  {"end"}, {"logit"},  {0}};
    return all;
}

const struct ginc_task_kind ginc_question_answering = {
    .name = "question_answering",
    .rows = ROWS_OF_QUESTIONS,
    .add_row = add_question,
    .show_answer = show_answer,
    .find_ports = find_ports,
    .lay_out = lay_out,
    .begin = begin,
    .observe = observe,
    .end = end,
    .fields = fields,
};
