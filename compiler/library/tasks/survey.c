/* The labels that a data set uses, and how often. */
#include "library/tasks/labels.h"

#include <string.h>

bool label_set_add(struct label_set *set, const char *label) {
    struct arena *arena = set->seen.arena;
    void **slot = map_slot(&set->seen, label);
    bool is_new = !*slot;
    if (is_new) {
        *slot = NEW(arena, size_t);
        PUSH(arena, set->labels, arena_copy(arena, label, strlen(label)));
    }
    ++*(size_t *)*slot;
    return is_new;
}

size_t label_count_in(const struct label_set *set, const char *label) {
    const size_t *count = map_get(&set->seen, label);
    return count ? *count : 0;
}

struct survey survey_create(struct arena *arena) {
    struct label_set empty = {.seen = {.arena = arena}};
    return (struct survey){.used = empty, .named = empty};
}

bool survey_row(void *context, const struct row *row, struct error *error) {
    (void)error;
    struct survey *survey = context;
    survey->has_pairs = row->text[1] || (row->numbers && row->second_type_from < row->id_count);
    survey->has_lists |= row->has_label_list;
    if (survey->rows++ == 0) {
        survey->first_count = row->labels.count;
        survey->hot_width = row->hot_width;
        for (size_t i = 0; i < row->hot_width; i++)
            label_set_add(&survey->named, arena_printf(survey->named.seen.arena, "%zu", i));
        for (size_t i = 0; i < json_array_size(row->classes); i++)
            if (json_is_string(json_array_get(row->classes, i)))
                label_set_add(&survey->named, json_string_value(json_array_get(row->classes, i)));
        survey->is_ordered = survey->named.labels.count;
    }
    FOR_EACH_TEXT (label, row->values ? (struct text_list){0} : row->labels)
        label_set_add(&survey->used, label);
    return true;
}

/* The label without the ".0" that pandas adds to a column of integers that once held a NaN. */
static const char *as_integer(struct arena *arena, const char *label) {
    size_t digits = strspn(label, "-0123456789");
    return digits && label[digits] == '.' && !label[digits + 1 + strspn(label + digits + 1, "0")]
               ? arena_copy(arena, label, digits)
               : label;
}

struct label_set found_labels(const struct survey *survey) {
    struct arena *arena = survey->used.seen.arena;
    struct label_set found = {.seen = {.arena = arena}}, forms = found;
    for (size_t i = 0; i < survey->named.labels.count; i++)
        label_set_add(&found, survey->named.labels.items[i]);
    for (size_t i = 0; i < survey->used.labels.count; i++)
        label_set_add(&forms, as_integer(arena, survey->used.labels.items[i]));
    bool is_mixed = forms.labels.count < survey->used.labels.count;
    for (size_t i = 0; i < survey->used.labels.count; i++) {
        const char *label = survey->used.labels.items[i];
        if (!survey->skipped || !equal(as_integer(arena, label), survey->skipped))
            label_set_add(&found, is_mixed ? as_integer(arena, label) : label);
    }
    return found;
}
