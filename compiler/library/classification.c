#include "library/library.h"
#include "support/files.h"
#include "tasks/task.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct survey {
    struct arena *arena;
    struct map seen;
    LIST(const char *) labels;
    size_t rows;
    bool has_pairs;
};

static bool add_label(struct survey *survey, const char *label) {
    void **slot = map_slot(&survey->seen, label);
    bool is_new = !*slot;
    if (is_new)
        PUSH(survey->arena, survey->labels,
             *slot = arena_copy(survey->arena, label, strlen(label)));
    return is_new;
}

static bool survey_row(void *context, const struct row *row, struct error *error) {
    (void)error;
    struct survey *survey = context;
    survey->rows++;
    survey->has_pairs = row->text[1];
    add_label(survey, row->label);
    return true;
}

static bool is_integer(const char *text) {
    text += *text == '-';
    size_t digits = strspn(text, "0123456789");
    return digits && digits < 19 && !text[digits];
}

static int compare_as_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int compare_as_numbers(const void *a, const void *b) {
    long long x = strtoll(*(const char *const *)a, NULL, 10);
    long long y = strtoll(*(const char *const *)b, NULL, 10);
    return x != y ? (x > y) - (x < y) : compare_as_text(a, b);
}

static bool infer_labels(struct experiment *experiment, struct object *task,
                         struct survey *survey) {
    const struct data_source *source = main_source(experiment);
    size_t count = survey->labels.count;
    if (count < 2)
        return diag_error(experiment->diag, source->span,
                          "%s: every row has the label '%s'; classification needs two or more",
                          source->settings.path, survey->labels.items[0]);
    if (count > 20 && count > survey->rows / 10 * 9)
        diag_warning(experiment->diag, source->span, "is Dataset.label the right column?",
                     "%s has %zu different labels in %zu rows", source->settings.path, count,
                     survey->rows);
    bool are_numbers = true;
    for (size_t i = 0; i < count; i++)
        are_numbers &= is_integer(survey->labels.items[i]);
    qsort(survey->labels.items, count, sizeof(char *),
          are_numbers ? compare_as_numbers : compare_as_text);
    struct value **items = NEW_ARRAY(experiment->arena, struct value *, count);
    for (size_t i = 0; i < count; i++)
        items[i] = value_string(experiment->arena, survey->labels.items[i], source->span);
    infer_arg(task, "labels",
              value_container(experiment->arena, VALUE_LIST, items, count, source->span));
    return true;
}

static bool infer_from_data(struct experiment *experiment, struct object *task) {
    const struct data_source *source = main_source(experiment);
    struct survey survey = {experiment->arena, .seen = {.arena = experiment->arena}};
    if (source && !scan_rows(experiment, source, survey_row, &survey))
        return false;
    if (arg_is_none(task, "text_pairs"))
        infer_arg(task, "text_pairs", value_bool(experiment->arena, survey.has_pairs, task->span));
    if (!arg_is_none(task, "labels"))
        return true;
    return source
               ? infer_labels(experiment, task, &survey)
               : diag_error_hint(experiment->diag, task->span,
                                 "set train.train_data, or list them in TextClassification.labels",
                                 "there is no data to find the labels in");
}

static bool list_labels(struct experiment *experiment, const struct object *task) {
    const struct value *labels = arg(task, "labels");
    struct survey listed = {experiment->arena, .seen = {.arena = experiment->arena}};
    for (size_t i = 0; i < labels->count; i++) {
        const struct value *item = labels->items[i];
        const char *label = item->kind == VALUE_STRING
                                ? item->text
                                : arena_printf(experiment->arena, "%" PRId64, item->integer);
        if (!add_label(&listed, label))
            return diag_error(experiment->diag, item->span, "the label '%s' is listed twice",
                              label);
    }
    experiment->task.labels = listed.labels.items;
    experiment->task.label_count = listed.labels.count;
    return labels->count >= 2 || diag_error(experiment->diag, arg_span(task, "labels"),
                                            "classification needs two labels or more");
}

static bool check_row(void *context, const struct row *row, struct error *error) {
    const struct ginc_task *task = context;
    int32_t label;
    return check_text_count(task, row, error) && task->kind->read_label(task, row, &label, error);
}

/* A config that leaves nothing to infer also compiles where its data is not. */
static bool check_source(struct experiment *experiment, const struct data_source *source,
                         bool may_be_absent) {
    if (!source->settings.path)
        return true;
    if (!may_be_absent || path_exists(experiment->data_dir, source->settings.path))
        return scan_rows(experiment, source, check_row, &experiment->task);
    diag_warning(experiment->diag, source->span, NULL, "'%s' is not here; the program will need it",
                 source->settings.path);
    return true;
}

static bool prepare_classification(struct experiment *experiment, struct object *task) {
    bool infers_labels = arg_is_none(task, "labels");
    bool needs_data = infers_labels || arg_is_none(task, "text_pairs");
    if ((needs_data && !infer_from_data(experiment, task)) || !list_labels(experiment, task))
        return false;
    experiment->task.kind = &ginc_text_classification;
    experiment->task.text_count = arg_int(task, "text_pairs") ? 2 : 1;
    bool ok = infers_labels || check_source(experiment, &experiment->train_data, !needs_data);
    for (size_t i = 0; i < experiment->eval_data.count; i++)
        ok &= check_source(experiment, &experiment->eval_data.items[i], !needs_data);
    return ok;
}

static void build_classification(struct graph *g, const struct experiment *experiment,
                                 const struct object *model) {
    struct node *encoded = HOOKS(model, model)->encode(g, model);
    g->span = arg_span(experiment->train, "task");
    struct node *logits =
        HOOKS(model, model)->classify(g, model, encoded, experiment->task.label_count);
    g->outputs[GINC_LOGITS] = named(g, "logits", logits);
    g->scope = "loss";
    g->outputs[GINC_LOSSES] = cross_entropy(g, logits, input(g, GINC_LABELS));
}

static void describe_classification(const struct experiment *experiment, json_t *config) {
    json_t *labels_by_id = json_object(), *ids_by_label = json_object();
    for (size_t i = 0; i < experiment->task.label_count; i++) {
        const char *label = experiment->task.labels[i];
        json_object_set_new(labels_by_id, arena_printf(experiment->arena, "%zu", i),
                            json_string(label));
        json_object_set_new(ids_by_label, label, json_integer((json_int_t)i));
    }
    json_object_update_new(config,
                           json_pack("{ss so so}", "problem_type", "single_label_classification",
                                     "id2label", labels_by_id, "label2id", ids_by_label));
}

const struct configurable text_classification = {
    .name = "TextClassification",
    .type = TYPE_TASK,
    .hooks = &(const struct task_hooks){"text_classification", prepare_classification,
                                        build_classification, "ForSequenceClassification",
                                        describe_classification},
    .doc = "One class for each text or pair of texts, trained by softmax cross-entropy.",
    .params =
        (const struct param[]){
            {"labels", TYPE_STRING | TYPE_INT | TYPE_LIST | TYPE_NONE, "None",
             .doc = "The classes, in order. None reads them from the training file and sorts them. "
                    "If they are words, the data may give their indexes instead."},
            {"text_pairs", TYPE_BOOL | TYPE_NONE, "None",
             .doc = "Whether an example is two texts. None goes by the data's columns."},
            {0},
        },
};
