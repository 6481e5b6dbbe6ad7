/* A task's labels: those listed, those of a pretrained head, or those in the data. */
#include "library/tasks/labels.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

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

static void sort_labels(struct label_set *set) {
    bool are_numbers = true;
    for (size_t i = 0; i < set->labels.count; i++)
        are_numbers &= is_integer(set->labels.items[i]);
    if (set->labels.count)
        qsort(set->labels.items, set->labels.count, sizeof(char *),
              are_numbers ? compare_as_numbers : compare_as_text);
}

struct label_set head_labels(const struct experiment *experiment) {
    struct arena *arena = experiment->arena;
    const char *class_suffix = experiment->head.kind->class_suffix;
    struct label_set set = {.seen = {.arena = arena}};
    json_t *config = json_loads(experiment->model.config, 0, NULL);
    const char *class =
        json_string_value(json_array_get(json_object_get(config, "architectures"), 0));
    const json_t *names = json_object_get(config, "id2label"),
                 *listed = json_object_get(config, "num_labels");
    size_t count = json_is_integer(listed) ? (size_t)json_integer_value(listed) % (1 << 20)
                   : json_is_object(names) ? json_object_size(names)
                                           : 2;
    names = json_object_size(names) == count ? names : NULL;
    for (size_t i = 0;
         experiment->pretrained && class && ends_with(class, class_suffix) && i < count; i++) {
        const char *name = json_string_value(json_object_get(names, arena_printf(arena, "%zu", i)));
        if (!name || !label_set_add(&set, name))
            label_set_add(&set, arena_printf(arena, "LABEL_%zu", i));
    }
    json_decref(config);
    return set;
}

bool has_problem_type(const struct experiment *experiment, const char *wanted) {
    json_t *config = json_loads(experiment->model.config, 0, NULL);
    const char *type = json_string_value(json_object_get(config, "problem_type"));
    bool is_so = experiment->pretrained && type && equal(type, wanted);
    json_decref(config);
    return is_so;
}

static bool are_placeholders(const struct label_set *set) {
    for (size_t i = 0; i < set->labels.count; i++)
        if (!starts_with(set->labels.items[i], "LABEL_"))
            return false;
    return true;
}

/* Whether the runtime would read each of `wanted` as one of `known`. */
static bool covers(const struct label_set *known, const struct label_set *wanted,
                   bool by_name_only) {
    struct label_index index = label_index_create(known->labels.items, known->labels.count);
    bool has_all = true;
    for (size_t i = 0; has_all && i < wanted->labels.count; i++)
        has_all = by_name_only ? label_count_in(known, wanted->labels.items[i]) > 0
                               : find_label(&index, wanted->labels.items[i]) != NO_LABEL;
    label_index_destroy(&index);
    return has_all;
}

static bool read_listed(struct experiment *experiment, const struct object *task,
                        struct label_set *set) {
    value_list items = arg_items(experiment->arena, task, "labels");
    for (size_t i = 0; i < items.count; i++) {
        const struct value *item = items.items[i];
        const char *label = item->kind == VALUE_STRING
                                ? item->text
                                : arena_printf(experiment->arena, "%" PRId64, item->integer);
        if (!label_set_add(set, label))
            return diag_error(experiment->diag, item->span, "the label '%s' is listed twice",
                              label);
    }
    return items.count >= 2 || diag_error(experiment->diag, arg_span(task, "labels"),
                                          "classification needs two labels or more");
}

/* Letter case, Unicode's forms and a full stop at the end are more often slips than classes. */
static bool check_distinct(struct experiment *experiment, const struct object *task,
                           const struct label_set *found) {
    struct map by_form = {.arena = experiment->arena};
    for (size_t i = 0; i < found->labels.count; i++) {
        const char *label = found->labels.items[i];
        char *form = (char *)utf8proc_NFKC_Casefold((const utf8proc_uint8_t *)label);
        size_t length = strlen(form);
        void **first =
            map_slot_bytes(&by_form, form, length - (length > 1 && form[length - 1] == '.'));
        free(form);
        if (*first)
            return diag_error_hint(
                experiment->diag, main_source(experiment)->span,
                arena_printf(experiment->arena,
                             "spell them alike, or list the classes in %s.labels",
                             task->configurable->name),
                "the labels '%s' and '%s' look like one class", (const char *)*first, label);
        *first = (void *)label;
    }
    return true;
}

static bool check_found(struct experiment *experiment, const struct object *task,
                        const struct label_set *found) {
    const struct data_source *source = main_source(experiment);
    if (!source)
        return diag_error_hint(experiment->diag, task->span,
                               arena_printf(experiment->arena,
                                            "set train.train_data, or list them in %s.labels",
                                            task->configurable->name),
                               "there is no data to find the labels in");
    if (!found->labels.count)
        return diag_error(experiment->diag, source->span,
                          "%s: no row has a label, or all were skipped", source->settings.path);
    return found->labels.count >= 2 ||
           diag_error(experiment->diag, source->span,
                      "%s: every row has the label '%s'; classification needs two or more",
                      source->settings.path, found->labels.items[0]);
}

struct choice {
    struct label_set own, head;
    bool takes_head_labels, keeps_head;
};

static bool choose_labels(struct experiment *experiment, const struct object *task,
                          const struct survey *survey, struct choice *choice) {
    struct label_set empty = {.seen = {.arena = experiment->arena}}, own = empty;
    bool is_regressor =
        experiment->head.kind == &sequence_head && has_problem_type(experiment, "regression");
    struct label_set head = is_regressor ? empty : head_labels(experiment);
    bool is_listed = !arg_is_none(task, "labels");
    if (is_listed && !read_listed(experiment, task, &own))
        return false;
    if (!is_listed) {
        own = found_labels(survey);
        if (!survey->is_ordered)
            sort_labels(&own);
    }
    bool is_same_count = own.labels.count == head.labels.count;
    /* A vector of zeros and ones has a place for each of the head's labels, or it is not theirs. */
    bool takes = head.labels.count >= 2 && covers(&head, &own, is_listed) &&
                 (is_same_count || !(is_listed || survey->hot_width));
    *choice = (struct choice){.own = own,
                              .head = head,
                              .takes_head_labels = takes,
                              .keeps_head = takes || (is_same_count && are_placeholders(&head))};
    return true;
}

bool would_keep_head(struct experiment *experiment, const struct object *task,
                     const struct survey *survey) {
    struct choice choice;
    return choose_labels(experiment, task, survey, &choice) && choice.keeps_head;
}

bool settle_labels(struct experiment *experiment, struct object *task,
                   const struct survey *survey) {
    struct arena *arena = experiment->arena;
    struct choice choice;
    if (!choose_labels(experiment, task, survey, &choice))
        return false;
    struct label_set own = choice.own;
    bool is_listed = !arg_is_none(task, "labels"), takes_head_labels = choice.takes_head_labels;
    if (takes_head_labels)
        own = choice.head;
    else if (!is_listed && !(check_found(experiment, task, &own) &&
                             (survey->is_ordered || check_distinct(experiment, task, &own))))
        return false;
    if (experiment->pretrained)
        experiment->pretrained->drops_head = !choice.keeps_head;

    experiment->task.labels = own.labels.items;
    experiment->task.label_count = own.labels.count;
    value_list items = {0};
    for (size_t i = 0; i < own.labels.count; i++)
        PUSH(arena, items, value_string(arena, own.labels.items[i], task->span));
    if (!is_listed || takes_head_labels)
        infer_arg(task, "labels",
                  value_container(arena, VALUE_LIST, items.items, items.count, task->span));
    return true;
}
