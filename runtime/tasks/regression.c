/* Numbers for each text, or pair of texts. An example's extras are its targets. */
#include "tasks/ports.h"
#include "tasks/task.h"

#include <math.h>
#include <stdlib.h>

static bool add_scored(struct example_maker *maker, const struct row *row,
                       struct examples *examples, struct error *error) {
    if (!check_value_count(maker->task, row, error) || !frame_row(maker, row, examples, error))
        return false;
    for (size_t i = 0; i < maker->task->label_count; i++)
        add_extra_float(maker, row->values ? row->values[i] : 0);
    commit_example(maker, examples);
    return true;
}

static void show_answer(const struct example_maker *maker, struct example example,
                        byte_array *text) {
    (void)maker;
    for (size_t i = 0; i < example.extra_count; i++) {
        char number[32];
        snprintf(number, sizeof number, "%.7g", (double)extra_float(&example.extras[i]));
        append_text_to(text, ", ", number);
    }
}

static void *find_ports(struct batch *batch) {
    struct task_ports *ports = find_task_ports(batch, WITH_TARGETS);
    ports->logits = batch_output(batch, "logits", batch->examples, batch->task->label_count);
    return ports;
}

static void lay_out(struct batch *batch, const struct examples *examples, size_t index) {
    const struct task_ports *ports = ports_of(batch);
    struct example example = example_at(examples, index);
    size_t row = current_example(batch);
    token_stream_add(ports->text, batch, example);
    ports->loss_weights->floats[row] = 1;
    for (size_t i = 0; i < example.extra_count; i++)
        floats_of_example(ports->targets, row)[i] = extra_float(&example.extras[i]);
}

/* The target, then the prediction. */
struct point {
    double side[2];
};

typedef ARRAY(struct point) point_list;

static void *begin(const struct ginc_task *task) {
    return allocate(task->label_count, sizeof(point_list));
}

static void observe(struct task_evaluator *evaluator, struct example example,
                    const struct batch *batch, size_t place) {
    point_list *outputs = evaluator->state;
    json_t *values = json_array();
    for (size_t i = 0; i < example.extra_count; i++) {
        double value = floats_of_example(ports_of(batch)->logits, place)[i];
        value = evaluator->task->predicts_logarithms ? exp(fmin(value, 88)) : value;
        json_array_append_new(values, json_real(value));
        if (!evaluator->predictions)
            APPEND(outputs[i], (struct point){{extra_float(&example.extras[i]), value}});
    }
    json_array_append_new(
        evaluator->predictions,
        json_pack("{sO}", "value", example.extra_count == 1 ? json_array_get(values, 0) : values));
    json_decref(values);
}

static bool varies(const point_list *points, size_t side) {
    for (size_t i = 1; i < points->count; i++)
        if (points->items[i].side[side] != points->items[0].side[side])
            return true;
    return false;
}

/* Pearson's correlation, or NaN if either side is constant. */
static double correlation(const point_list *points) {
    double mean[2] = {0}, squares[2] = {0}, product = 0;
    for (size_t i = 0; i < 2 * points->count; i++)
        mean[i % 2] += points->items[i / 2].side[i % 2];
    for (size_t i = 0; i < points->count; i++) {
        double x = points->items[i].side[0] - mean[0] / (double)points->count,
               y = points->items[i].side[1] - mean[1] / (double)points->count;
        squares[0] += x * x, squares[1] += y * y, product += x * y;
    }
    return varies(points, 0) && varies(points, 1) ? product / sqrt(squares[0] * squares[1])
                                                  : (double)NAN;
}

static int compare_first_sides(const void *left, const void *right) {
    double a = ((const struct point *)left)->side[0], b = ((const struct point *)right)->side[0];
    return (a > b) - (a < b);
}

/* Ranks the first side, with ties sharing their mean, and swaps the sides. */
static void rank_and_swap(point_list *points) {
    qsort(points->items, points->count, sizeof(struct point), compare_first_sides);
    for (size_t first = 0, end; first < points->count; first = end) {
        for (end = first + 1;
             end < points->count && points->items[end].side[0] == points->items[first].side[0];)
            end++;
        for (size_t i = first; i < end; i++)
            points->items[i] =
                (struct point){{points->items[i].side[1], (double)(first + end) / 2}};
    }
}

/* With several outputs, each metric is their mean. Correlations that are undefined are left out. */
static void end(struct task_evaluator *evaluator, json_t *metrics) {
    point_list *outputs = evaluator->state;
    double count = (double)evaluator->task->label_count, pearson = 0, spearman = 0, squared = 0;
    for (point_list *points = outputs; points < outputs + evaluator->task->label_count; points++) {
        for (size_t i = 0; i < points->count; i++)
            squared +=
                pow(points->items[i].side[0] - points->items[i].side[1], 2) / (double)points->count;
        if (points->count) {
            pearson += correlation(points);
            rank_and_swap(points);
            rank_and_swap(points);
            spearman += correlation(points);
        }
        free(points->items);
    }
    if (!isnan(pearson))
        json_object_update_new(metrics, json_pack("{sf sf}", "eval_pearson", pearson / count,
                                                  "eval_spearman", spearman / count));
    json_object_set_new(metrics, "eval_mse", json_real(squared / count));
    free(outputs);
}

static const struct prediction_field *fields(const struct ginc_task *task) {
    (void)task;
    static const struct prediction_field all[] = {{"value", NUMBER_BY_OUTPUT}, {0}};
    return all;
}

const struct ginc_task_kind ginc_regression = {
    .name = "regression",
    .rows = ROWS_WITH_LABELS,
    .add_row = add_scored,
    .show_answer = show_answer,
    .find_ports = find_ports,
    .lay_out = lay_out,
    .begin = begin,
    .observe = observe,
    .end = end,
    .fields = fields,
};
