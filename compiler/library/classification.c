#include "library/labels.h"

static const char class_suffix[] = "ForSequenceClassification";

struct survey {
    struct label_set found;
    size_t rows;
    bool has_pairs;
};

static bool survey_row(void *context, const struct row *row, struct error *error) {
    (void)error;
    struct survey *survey = context;
    survey->rows++;
    survey->has_pairs = row->text[1];
    label_set_add(&survey->found, row->label);
    return true;
}

static bool check_row(void *context, const struct row *row, struct error *error) {
    const struct ginc_task *task = context;
    int32_t label;
    return check_text_count(task, row, error) && read_label(task, row->label, row, &label, error);
}

static bool prepare_classification(struct experiment *experiment, struct object *task) {
    const struct data_source *source = main_source(experiment);
    struct survey survey = {.found = {.seen = {.arena = experiment->arena}}};
    bool needs_data = arg_is_none(task, "labels") || arg_is_none(task, "text_pairs");
    experiment->task.kind = &ginc_text_classification;
    if (source && needs_data && !scan_rows(experiment, source, survey_row, &survey))
        return false;
    size_t count = survey.found.labels.count;
    if (source && count > 20 && count > survey.rows / 10 * 9)
        diag_warning(experiment->diag, source->span, "is Dataset.label the right column?",
                     "%s has %zu different labels in %zu rows", source->settings.path, count,
                     survey.rows);
    if (arg_is_none(task, "text_pairs"))
        infer_arg(task, "text_pairs", value_bool(experiment->arena, survey.has_pairs, task->span));
    experiment->task.text_count = arg_int(task, "text_pairs") ? 2 : 1;
    return settle_labels(experiment, task, survey.found, class_suffix) &&
           check_sources(experiment, !needs_data, check_row);
}

static void build_classification(struct graph *g, const struct experiment *experiment,
                                 struct node *encoded) {
    struct node *logits =
        classify_examples(g, &experiment->model, encoded, experiment->task.label_count);
    g->outputs[GINC_LOGITS] = named(g, "logits", logits);
    g->scope = "loss";
    g->outputs[GINC_LOSSES] = cross_entropy(g, logits, input(g, GINC_LABELS));
}

static void describe_classification(const struct experiment *experiment, json_t *config) {
    describe_labels(experiment, class_suffix, config);
    json_object_set_new(config, "problem_type", json_string("single_label_classification"));
}

const struct configurable text_classification = {
    .name = "TextClassification",
    .type = TYPE_TASK,
    .hooks = &(const struct task_hooks){"text_classification", prepare_classification,
                                        build_classification, describe_classification},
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
