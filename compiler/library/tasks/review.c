/* Labels in the data that may be no classes: marks for "no label", strays, and sets. */
#include "library/tasks/labels.h"

#include <math.h>
#include <string.h>

enum { RARE_ONE_IN = 33, WARNINGS = 5 };

static const char *count_rows(struct arena *arena, size_t count, size_t all) {
    return arena_printf(arena, "%zu row%s of %zu", count, count == 1 ? "" : "s", all);
}

static bool is_rare(const struct survey *survey, size_t count) {
    return count == 1 || count * RARE_ONE_IN < survey->rows;
}

static bool has_value(const char *label, double wanted) {
    double value;
    return parse_decimal(label, &value) && value == wanted;
}

static size_t count_minus_ones(const struct survey *survey) {
    size_t count = 0;
    for (size_t i = 0; i < survey->used.labels.count; i++)
        if (has_value(survey->used.labels.items[i], -1))
            count += label_count_in(&survey->used, survey->used.labels.items[i]);
    return count;
}

/* How many classes there are beside -1, if those are 0, 1, 2 and so on; else 0. */
static size_t count_indexes(const struct label_set *found) {
    size_t count = 0;
    double largest = -1, value;
    for (size_t i = 0; i < found->labels.count; i++) {
        if (!parse_decimal(found->labels.items[i], &value) || value < -1 || value != trunc(value))
            return 0;
        count += value >= 0;
        largest = fmax(largest, value);
    }
    return largest + 1 == (double)count ? count : 0;
}

/* SNLI and its kin write '-' or -1 where the annotators did not agree. But -1, 0 and 1 are also a
 * scale, so -1 needs three classes beside it, and must be rare unless the texts are pairs. */
static const char *find_no_label(const struct survey *survey, const struct label_set *found) {
    size_t minus_ones = count_minus_ones(survey);
    if (survey->is_ordered)
        return minus_ones && !label_count_in(&survey->named, "-1") ? "-1" : NULL;
    if (minus_ones && count_indexes(found) >= 3 &&
        (survey->has_pairs || is_rare(survey, minus_ones)))
        return "-1";
    bool is_sign = label_count_in(found, "+") || label_count_in(found, "--");
    size_t dashes = label_count_in(&survey->used, "-");
    return dashes && !is_sign && found->labels.count >= 3 &&
                   (survey->has_pairs || is_rare(survey, dashes))
               ? "-"
               : NULL;
}

static void skip_label(struct experiment *experiment, struct survey *survey, const char *label) {
    const char **list = NEW(experiment->arena, const char *);
    survey->skipped = *list = label;
    for (size_t i = 0; i <= experiment->eval_data.count; i++) {
        struct ginc_dataset *settings =
            i ? &experiment->eval_data.items[i - 1].settings : &experiment->train_data.settings;
        if (settings->skip_labels)
            continue;
        settings->skip_labels = list;
        settings->skip_label_count = 1;
    }
    size_t count =
        equal(label, "-") ? label_count_in(&survey->used, label) : count_minus_ones(survey);
    diag_warning(experiment->diag, main_source(experiment)->span,
                 "Dataset.skip_labels = [] keeps it as a class",
                 "'%s' is taken to mean no label, and is skipped in %s", label,
                 count_rows(experiment->arena, count, survey->rows));
}

static bool is_missing_value(const char *label) {
    static const char *const words[] = {"nan",  "n/a", "na", "#n/a", "<na>",
                                        "null", "\\n", "?",  "-"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (!strcasecmp(label, words[i]))
            return true;
    return false;
}

static void warn_of_strays(struct experiment *experiment, const struct survey *survey,
                           const struct label_set *found) {
    size_t numbers = 0, warnings = 0, indexes = count_indexes(found);
    for (size_t i = 0; i < survey->used.labels.count; i++)
        if (parse_decimal(survey->used.labels.items[i], NULL))
            numbers += label_count_in(&survey->used, survey->used.labels.items[i]);
    for (size_t i = 0; i < found->labels.count && warnings < WARNINGS; i++) {
        const char *label = found->labels.items[i];
        bool is_minus_one = has_value(label, -1), is_number = parse_decimal(label, NULL);
        size_t count =
            is_minus_one ? count_minus_ones(survey) : label_count_in(&survey->used, label);
        const char *doubt =
            !is_number && 4 * numbers >= 3 * survey->rows ? "is not a number, as most labels are"
            : (is_missing_value(label) && !label_count_in(found, "+")) ||
                    (is_minus_one &&
                     (indexes >= 3 || (indexes == 2 && count * RARE_ONE_IN < survey->rows))) ||
                    (count * RARE_ONE_IN < survey->rows &&
                     (!strcasecmp(label, "none") || !strcasecmp(label, "unknown")))
                ? "may mean no label"
                : NULL;
        if (!doubt)
            continue;
        warnings++;
        diag_warning(experiment->diag, main_source(experiment)->span,
                     "Dataset.skip_labels leaves such rows out; [] says that it is a class",
                     "the label '%.40s', in %s, %s", label,
                     count_rows(experiment->arena, count, survey->rows), doubt);
    }
}

/* Whether it is a list, or has parts of which one is also a label by itself. */
static bool looks_like_set(struct arena *arena, const struct label_set *found, const char *label) {
    json_t *parsed = parse_literal(label);
    bool is_set = json_is_array(parsed);
    json_decref(parsed);
    size_t parts = 0, numbers = 0;
    for (const char *rest = label; *(rest += strspn(rest, ",;| ")); parts++) {
        size_t length = strcspn(rest, ",;|");
        const char *part = arena_copy(arena, rest, length);
        is_set |= !equal(part, label) && label_count_in(found, part);
        numbers += parse_decimal(part, NULL);
        rest += length;
    }
    return is_set || (parts > 1 && numbers == parts);
}

static void warn_of_sets(struct experiment *experiment, const struct label_set *found) {
    for (size_t i = 0; i < found->labels.count; i++) {
        if (!looks_like_set(experiment->arena, found, found->labels.items[i]))
            continue;
        diag_warning(experiment->diag, main_source(experiment)->span,
                     "set TextClassification.multi_label to True, or to False if that is right",
                     "the label '%.60s' looks like several, but is taken as one class",
                     found->labels.items[i]);
        return;
    }
}

/* One such label, if all are numbers and some lie strictly between 0 and 1, with none outside. */
static const char *find_share(const struct label_set *found) {
    const char *share = NULL;
    double value;
    for (size_t i = 0; i < found->labels.count; i++) {
        if (!parse_decimal(found->labels.items[i], &value) || value < 0 || value > 1)
            return NULL;
        share = value > 0 && value < 1 ? found->labels.items[i] : share;
    }
    return share;
}

bool review_sets(struct experiment *experiment, const struct survey *survey) {
    const char *share = find_share(&survey->used);
    return !share ||
           diag_error_hint(
               experiment->diag, main_source(experiment)->span,
               "Regression learns numbers; or list the classes in TextClassification.labels",
               "the lists of labels hold shares such as %.40s, not classes", share);
}

void review_classes(struct experiment *experiment, struct survey *survey, bool may_be_sets) {
    const struct data_source *source = main_source(experiment);
    if (!source)
        return;
    struct label_set found = found_labels(survey);
    bool is_open = !source->settings.skip_labels;
    const char *no_label = is_open ? find_no_label(survey, &found) : NULL;
    if (no_label) {
        skip_label(experiment, survey, no_label);
        found = found_labels(survey);
    }
    if (survey->is_ordered)
        return;
    if (is_open || source->settings.skip_label_count)
        warn_of_strays(experiment, survey, &found);
    if (may_be_sets)
        warn_of_sets(experiment, &found);
    if (find_share(&found))
        diag_warning(experiment->diag, source->span, "Regression learns numbers",
                     "the labels are shares such as %.40s, but each is taken as a class",
                     find_share(&found));
    size_t count = found.labels.count;
    if (count > 20 && count > survey->rows / 10 * 9)
        diag_warning(experiment->diag, source->span, "is Dataset.label the right column?",
                     "%s has %zu different labels in %zu rows", source->settings.path, count,
                     survey->rows);
}
