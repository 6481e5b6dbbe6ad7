/* Classes for each text, or pair of texts. An example's extras are its labels. */
#include "tasks/ports.h"
#include "tasks/ranking.h"
#include "tasks/task.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CLASSES_IN_A_TABLE = 100 };

static bool add_classified(struct example_maker *maker, const struct row *row,
                           struct examples *examples, struct error *error) {
    if (!frame_row(maker, row, examples, error) ||
        !read_labels(maker->task, &maker->labels, row, &maker->extras, error))
        return false;
    commit_example(maker, examples);
    return true;
}

static void show_answer(const struct example_maker *maker, struct example example,
                        byte_array *text) {
    append_bytes(text, "", 0);
    for (size_t i = 0; i < example.extra_count; i++)
        append_text_to(text, " + ", maker->task->labels[example.extras[i]]);
}

static bool check_classes(const struct ginc_task *task, const struct examples *examples,
                          const char *path, struct error *error) {
    for (size_t i = 0; i < examples->starts.count; i++)
        if (task->is_multi_label ||
            example_at(examples, i).extras[0] != example_at(examples, 0).extras[0])
            return true;
    return fail(error, "%s: every row has the label '%s'; classification needs two or more", path,
                task->labels[example_at(examples, 0).extras[0]]);
}

static void *find_ports(struct batch *batch) {
    struct task_ports *ports = find_task_ports(batch, WITH_LABELS | WITH_TARGETS);
    ports->logits = batch_output(batch, "logits", batch->examples, batch->task->label_count);
    return ports;
}

static void lay_out(struct batch *batch, const struct examples *examples, size_t index) {
    const struct ginc_task *task = batch->task;
    const struct task_ports *ports = ports_of(batch);
    struct example example = example_at(examples, index);
    size_t row = current_example(batch);
    int32_t label = example.extra_count ? example.extras[0] : 0;
    token_stream_add(ports->text, batch, example);
    ports->labels->ints[row] = label;
    ports->loss_weights->floats[row] =
        task->class_weights && !task->is_multi_label ? (float)task->class_weights[label] : 1;
    float *targets =
        memset(floats_of_example(ports->targets, row), 0, task->label_count * sizeof(float));
    for (size_t i = 0; i < example.extra_count; i++)
        targets[example.extras[i]] = 1;
}

struct scores {
    double total, right;
    json_int_t *confusion; /* by actual class, then predicted; null if it would be too large */
    struct tally classes[];
};

static void *begin(const struct ginc_task *task) {
    size_t count = task->label_count;
    struct scores *scores = allocate(1, sizeof *scores + count * sizeof(struct tally));
    if (!task->is_multi_label && count <= MOST_CLASSES_IN_A_TABLE)
        scores->confusion = allocate(count * count, sizeof(json_int_t));
    return scores;
}

static json_t *prediction(const struct task_evaluator *evaluator, const float *logits,
                          size_t best) {
    const struct ginc_task *task = evaluator->task;
    size_t count = task->label_count, top_k = evaluator->top_k;
    double *probabilities = allocate(count, sizeof(double));
    if (!task->is_multi_label)
        softmax_of(logits, count, probabilities);
    json_t *scores = json_object(), *chosen = task->is_multi_label ? json_array() : NULL;
    for (size_t i = 0; task->is_multi_label && i < count; i++) {
        probabilities[i] = 1 / (1 + exp(-(double)logits[i]));
        if (logits[i] > 0)
            json_array_append_new(chosen, json_string(task->labels[i]));
    }
    size_t *order = top_k ? indexes_of_largest(logits, count, top_k) : NULL;
    for (size_t k = 0; k < count && (!order || k < top_k); k++) {
        size_t i = order ? order[k] : k;
        json_object_set_new(scores, task->labels[i], json_real(probabilities[i]));
    }
    json_t *whole = task->is_multi_label
                        ? json_pack("{so so}", "labels", chosen, "scores", scores)
                        : json_pack("{ss sf so}", "label", task->labels[best], "score",
                                    probabilities[best], "scores", scores);
    free(order);
    free(probabilities);
    return whole;
}

static void observe(struct task_evaluator *evaluator, struct example example,
                    const struct batch *batch, size_t place) {
    const struct ginc_task *task = evaluator->task;
    struct scores *scores = evaluator->state;
    const float *logits = floats_of_example(ports_of(batch)->logits, place);
    const float *targets = floats_of_example(ports_of(batch)->targets, place);
    size_t best = index_of_largest(logits, task->label_count);
    bool is_right = true;
    for (size_t i = 0; i < task->label_count; i++) {
        bool is_predicted = task->is_multi_label ? logits[i] > 0 : i == best;
        scores->classes[i].actual += targets[i];
        scores->classes[i].predicted += is_predicted;
        scores->classes[i].right += is_predicted && targets[i];
        is_right &= is_predicted == (targets[i] != 0);
    }
    scores->total++;
    scores->right += is_right;
    if (scores->confusion && example.extra_count)
        scores->confusion[(size_t)example.extras[0] * task->label_count + best]++;
    if (evaluator->predictions)
        json_array_append_new(evaluator->predictions, prediction(evaluator, logits, best));
}

static double matthews(const struct scores *scores, size_t count) {
    double square = scores->total * scores->total, agreement = 0, actual = square,
           predicted = square;
    for (const struct tally *tally = scores->classes; tally < scores->classes + count; tally++) {
        agreement += tally->actual * tally->predicted;
        actual -= tally->actual * tally->actual;
        predicted -= tally->predicted * tally->predicted;
    }
    return actual && predicted
               ? (scores->right * scores->total - agreement) / sqrt(actual * predicted)
               : 0;
}

/* As scikit-learn counts them: with one label each, the macro mean skips classes that never occur.
 */
static void add_metrics(const struct ginc_task *task, const struct scores *scores,
                        json_t *metrics) {
    size_t count = task->label_count;
    struct tally all = {0};
    double f1_sum = 0, seen = 0;
    json_t *by_class = json_object(), *table = json_array();
    for (size_t i = 0; i < count; i++) {
        struct tally tally = scores->classes[i];
        all = (struct tally){.actual = all.actual + tally.actual,
                             .predicted = all.predicted + tally.predicted,
                             .right = all.right + tally.right};
        f1_sum += f1_of(tally);
        seen += task->is_multi_label || tally.actual + tally.predicted > 0;
        json_object_set_new(by_class, task->labels[i], json_real(f1_of(tally)));
        json_array_append_new(table, json_array());
        for (size_t j = 0; scores->confusion && j < count; j++)
            json_array_append_new(json_array_get(table, i),
                                  json_integer(scores->confusion[i * count + j]));
    }
    json_object_update_new(
        metrics,
        json_pack("{sf sf sf sf so}", "eval_accuracy", scores->right / scores->total, "eval_f1",
                  count == 2 && !task->is_multi_label ? f1_of(scores->classes[1]) : f1_sum / seen,
                  "eval_macro_f1", f1_sum / seen,
                  task->is_multi_label ? "eval_micro_f1" : "eval_mcc",
                  task->is_multi_label ? f1_of(all) : matthews(scores, count), "eval_class_f1",
                  by_class));
    if (scores->confusion)
        json_object_set(metrics, "eval_confusion", table);
    json_decref(table);
}

static void end(struct task_evaluator *evaluator, json_t *metrics) {
    struct scores *scores = evaluator->state;
    if (metrics)
        add_metrics(evaluator->task, scores, metrics);
    free(scores->confusion);
    free(scores);
}

static const struct prediction_field *fields(const struct ginc_task *task) {
    static const struct prediction_field one[] = {
        {"label"}, {"score"}, {"scores", SCORE_BY_LABEL}, {0}};
    static const struct prediction_field several[] = {{"labels"}, {"scores", SCORE_BY_LABEL}, {0}};
    return task->is_multi_label ? several : one;
}

const struct ginc_task_kind ginc_text_classification = {
    .name = "text_classification",
    .rows = ROWS_WITH_LABELS,
    .add_row = add_classified,
    .check_training_set = check_classes,
    .show_answer = show_answer,
    .find_ports = find_ports,
    .lay_out = lay_out,
    .begin = begin,
    .observe = observe,
    .end = end,
    .fields = fields,
    .largest_top_k = SIZE_MAX,
};
