/* One class for each text, or pair of texts. An example's one extra is its label. */
#include "tasks/task.h"

#include <math.h>
#include <stdlib.h>

static bool add_classified(struct example_maker *maker, const struct row *row,
                           struct examples *examples, struct error *error) {
    const struct ginc_task *task = &maker->program->task;
    int32_t label = 0;
    if (row->label && !read_label(task, row->label, row, &label, error))
        return false;
    examples->truncated += truncate_texts(maker, task->text_count);
    frame_texts(maker, maker->texts, task->text_count);
    APPEND(maker->extras, label);
    commit_example(maker, examples);
    return true;
}

static bool check_classes(const struct ginc_task *task, const struct examples *examples,
                          const char *path, struct error *error) {
    int32_t first = example_at(examples, 0).extras[0];
    for (size_t i = 1; i < examples->starts.count; i++)
        if (example_at(examples, i).extras[0] != first)
            return true;
    return fail(error, "%s: every row has the label '%s'; classification needs two or more", path,
                task->labels[first]);
}

static void lay_out(struct batch *batch, const struct examples *examples, size_t index) {
    struct example example = example_at(examples, index);
    batch_add_tokens(batch, example);
    batch_set_label(batch, example.extras[0], 1);
}

struct scores {
    size_t class_count;
    struct tally {
        double actual, predicted, right;
    } classes[];
};

static void *begin(const struct ginc_task *task) {
    struct scores *scores = allocate(1, sizeof *scores + task->label_count * sizeof(struct tally));
    scores->class_count = task->label_count;
    return scores;
}

static json_t *prediction(const struct ginc_task *task, const float *logits, size_t best) {
    double *probabilities = allocate(task->label_count, sizeof(double));
    softmax_of(logits, task->label_count, probabilities);
    json_t *scores = json_object();
    for (size_t i = 0; i < task->label_count; i++)
        json_object_set_new(scores, task->labels[i], json_real(probabilities[i]));
    free(probabilities);
    return json_pack("{ss so}", "label", task->labels[best], "scores", scores);
}

static void observe(struct judge *judge, struct example example, const struct batch *batch,
                    size_t place) {
    struct scores *scores = judge->state;
    const float *logits = batch_output(batch, GINC_LOGITS, place);
    size_t predicted = index_of_largest(logits, scores->class_count);
    scores->classes[example.extras[0]].actual++;
    scores->classes[predicted].predicted++;
    scores->classes[predicted].right += predicted == (size_t)example.extras[0];
    if (judge->predictions)
        json_array_append_new(judge->predictions, prediction(judge->task, logits, predicted));
}

static double f1(struct tally tally) {
    return tally.right ? 2 * tally.right / (tally.actual + tally.predicted) : 0;
}

/* As scikit-learn counts them: the macro mean is over classes that occur or are predicted. */
static void add_metrics(const struct scores *scores, json_t *metrics) {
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
}

static void end(struct judge *judge, json_t *metrics) {
    if (metrics)
        add_metrics(judge->state, metrics);
    free(judge->state);
}

const struct ginc_task_kind ginc_text_classification = {
    true, add_classified, NULL, check_classes, lay_out, begin, observe, end,
};
