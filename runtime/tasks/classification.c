/* One class for each text, or pair of texts. */
#include "tasks/task.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* -1 unless `text` is digits alone. */
static long as_index(const char *text) {
    size_t digits = strspn(text, "0123456789");
    return digits && digits < 10 && !text[digits] ? strtol(text, NULL, 10) : -1;
}

static bool read_class(const struct ginc_task *task, const struct row *row, int32_t *label,
                       struct error *error) {
    for (*label = 0; (size_t)*label < task->label_count; ++*label)
        if (!strcmp(task->labels[*label], row->label))
            return true;
    /* Where the labels are words, a number is a place in their list. */
    bool are_words = true;
    for (size_t i = 0; i < task->label_count; i++)
        are_words &= as_index(task->labels[i]) < 0;
    *label = (int32_t)as_index(row->label);
    if (are_words && *label >= 0 && (size_t)*label < task->label_count)
        return true;
    return fail(error,
                "%s:%zu: the label '%.80s' is not one of the model's %zu ('%.40s', '%.40s'%s); if "
                "the data has changed, compile again, or set TextClassification.labels",
                row->path, row->line, row->label, task->label_count, task->labels[0],
                task->labels[1], task->label_count > 2 ? ", ..." : "");
}

static bool check_classes(const struct ginc_task *task, const struct examples *examples,
                          const char *path, struct error *error) {
    int32_t first = examples->list.items[0].label;
    for (size_t i = 1; i < examples->list.count; i++)
        if (examples->list.items[i].label != first)
            return true;
    return fail(error, "%s: every row has the label '%s'; classification needs two or more", path,
                task->labels[first]);
}

static size_t best_class(const float *logits, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        if (logits[i] > logits[best])
            best = i;
    return best;
}

struct scores {
    size_t class_count;
    struct tally {
        double actual, predicted, right;
    } classes[];
};

static void *begin_scoring(const struct ginc_task *task) {
    struct scores *scores = allocate(1, sizeof *scores + task->label_count * sizeof(struct tally));
    scores->class_count = task->label_count;
    return scores;
}

static void score(void *context, const struct example *example, const float *logits) {
    struct scores *scores = context;
    size_t predicted = best_class(logits, scores->class_count);
    scores->classes[example->label].actual++;
    scores->classes[predicted].predicted++;
    scores->classes[predicted].right += predicted == (size_t)example->label;
}

static double f1(struct tally tally) {
    return tally.right ? 2 * tally.right / (tally.actual + tally.predicted) : 0;
}

/* As scikit-learn counts them: the macro mean is over classes that occur or are predicted. */
static void end_scoring(void *context, json_t *metrics) {
    struct scores *scores = context;
    double total = 0, right = 0, f1_sum = 0, seen = 0;
    double agreement = 0, actual_squares = 0, predicted_squares = 0;
    for (size_t i = 0; i < scores->class_count; i++) {
        struct tally tally = scores->classes[i];
        total += tally.actual;
        right += tally.right;
        f1_sum += f1(tally);
        seen += tally.actual + tally.predicted > 0;
        agreement += tally.actual * tally.predicted;
        actual_squares += tally.actual * tally.actual;
        predicted_squares += tally.predicted * tally.predicted;
    }
    double spread = sqrt((total * total - actual_squares) * (total * total - predicted_squares));
    json_object_update_new(
        metrics, json_pack("{sf sf sf sf}", "eval_accuracy", right / total, "eval_f1",
                           scores->class_count == 2 ? f1(scores->classes[1]) : f1_sum / seen,
                           "eval_macro_f1", f1_sum / seen, "eval_mcc",
                           spread ? (right * total - agreement) / spread : 0));
    free(scores);
}

static json_t *prediction(const struct ginc_task *task, const float *logits) {
    size_t best = best_class(logits, task->label_count);
    double total = 0;
    for (size_t i = 0; i < task->label_count; i++)
        total += exp((double)logits[i] - logits[best]);
    json_t *scores = json_object();
    for (size_t i = 0; i < task->label_count; i++)
        json_object_set_new(scores, task->labels[i],
                            json_real(exp((double)logits[i] - logits[best]) / total));
    return json_pack("{ss so}", "label", task->labels[best], "scores", scores);
}

const struct ginc_task_kind ginc_text_classification = {
    read_class, check_classes, begin_scoring, score, end_scoring, prediction,
};
