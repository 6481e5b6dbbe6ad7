/* The tasks whose answers are at tokens. */
#include "library/labels.h"
#include "models/layers.h"
#include "pretrained/pretrained.h"

#include <stdlib.h>
#include <string.h>

static const char tagger_suffix[] = "ForTokenClassification";

static bool collect_tags(void *context, const struct row *row, struct error *error) {
    (void)error;
    label_set_add_all(context, row->label, " \t");
    return true;
}

static bool check_tags(void *context, const struct row *row, struct error *error) {
    id_list tags = {0};
    bool ok = read_labels(context, row, " \t", &tags, error);
    free(tags.items);
    return ok;
}

static bool prepare_tagging(struct experiment *experiment, struct object *task) {
    const struct data_source *source = main_source(experiment);
    struct label_set found = {.seen = {.arena = experiment->arena}};
    bool needs_data = arg_is_none(task, "labels");
    experiment->task = (struct ginc_task){&ginc_token_classification, .text_count = 1};
    experiment->scored_share = 1;
    return (!source || !needs_data || scan_rows(experiment, source, collect_tags, &found)) &&
           settle_labels(experiment, task, found, tagger_suffix) &&
           check_sources(experiment, !needs_data, check_tags);
}

static void build_tagging(struct graph *g, const struct experiment *experiment,
                          struct node *encoded) {
    const struct transformer *model = &experiment->model;
    g->scope = "classifier";
    struct node *rows =
        dropout(g, gather(g, encoded, input(g, GINC_SCORED_TOKENS)), model->token_head_dropout);
    struct node *logits =
        dense(g, model, rows, (struct dense){"classifier", experiment->task.label_count});
    g->outputs[GINC_LOGITS] = named(g, "logits", logits);
    g->scope = "loss";
    g->outputs[GINC_SCORED_LOSSES] = cross_entropy(g, logits, input(g, GINC_SCORED_LABELS));
}

static void describe_tagging(const struct experiment *experiment, json_t *config) {
    describe_labels(experiment, tagger_suffix, config);
}

static const char *token_metrics(const struct ginc_task *task) {
    return task->labels ? "precision recall f1 accuracy" : "exact_match f1";
}

const struct configurable token_classification = {
    .name = "TokenClassification",
    .other_name = "ner",
    .type = TYPE_TASK,
    .hooks =
        &(const struct task_hooks){prepare_tagging, build_tagging, describe_tagging, token_metrics},
    .doc = "A tag for each word. A sentence that is too long is run in several parts.",
    .params =
        (const struct param[]){
            {"labels", TYPE_STRING | TYPE_INT | TYPE_LIST | TYPE_NONE, "None",
             .doc = "The tags, as for `TextClassification`."},
            {0},
        },
};

static bool find_unanswerable(void *context, const struct row *row, struct error *error) {
    (void)error;
    *(bool *)context |= !row->numbers && !*row->label;
    return true;
}

static bool prepare_questions(struct experiment *experiment, struct object *task) {
    const struct data_source *source = main_source(experiment);
    bool needs_data = arg_is_none(task, "allow_no_answer"), has_unanswerable = false;
    experiment->task =
        (struct ginc_task){&ginc_question_answering, .text_count = 2, .label_count = 2,
                           .doc_stride = arg_size(task, "doc_stride")};
    if (source && needs_data &&
        !scan_rows(experiment, source, find_unanswerable, &has_unanswerable))
        return false;
    if (needs_data)
        infer_arg(task, "allow_no_answer",
                  value_bool(experiment->arena, has_unanswerable, task->span));
    experiment->task.may_abstain = arg_int(task, "allow_no_answer");
    return check_sources(experiment, !needs_data, NULL);
}

static void build_questions(struct graph *g, const struct experiment *experiment,
                            struct node *encoded) {
    const struct transformer *model = &experiment->model;
    g->scope = "qa_outputs";
    struct node *logits = dense(g, model, dropout(g, encoded, model->span_head_dropout),
                                (struct dense){"qa_outputs", 2});
    g->outputs[GINC_LOGITS] = named(g, "logits", logits);
    g->scope = "loss";
    g->outputs[GINC_LOSSES] = span_loss(g, logits, wide_input(g, GINC_TARGETS, 2));
}

static void describe_questions(const struct experiment *experiment, json_t *config) {
    json_object_set_new(
        config, "architectures",
        json_pack("[s+]", experiment->model.architecture->class_prefix, "ForQuestionAnswering"));
}

const struct configurable question_answering = {
    .name = "QuestionAnswering",
    .type = TYPE_TASK,
    .hooks = &(const struct task_hooks){prepare_questions, build_questions, describe_questions,
                                        token_metrics},
    .doc =
        "Finds the answer as a span of a context, as in SQuAD. `train.max_length` is usually 384.",
    .params =
        (const struct param[]){
            {"doc_stride", TYPE_INT, "128", "[1, 1e6]",
             .doc =
                 "Tokens from one window over a long context to the next, at most a whole window."},
            {"allow_no_answer", TYPE_BOOL | TYPE_NONE, "None",
             .doc = "Whether the answer may be empty, as in SQuAD 2.0. None goes by the data."},
            {0},
        },
};
