/* Small things that several tasks need. */
#include "tasks/task.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

/* -1 unless `text` is digits alone. */
static long as_index(const char *text) {
    size_t digits = strspn(text, "0123456789");
    return digits && digits < 10 && !text[digits] ? strtol(text, NULL, 10) : -1;
}

int32_t find_label(const struct ginc_task *task, const char *text) {
    for (size_t i = 0; i < task->label_count; i++)
        if (!strcmp(task->labels[i], text))
            return (int32_t)i;
    size_t alike = 0, found = 0;
    bool are_words = true;
    for (size_t i = 0; i < task->label_count; i++) {
        are_words &= as_index(task->labels[i]) < 0;
        if (!strcasecmp(task->labels[i], text)) {
            found = i;
            alike++;
        }
    }
    if (alike == 1)
        return (int32_t)found;
    return are_words && as_index(text) < (long)task->label_count ? (int32_t)as_index(text) : -1;
}

bool read_label(const struct ginc_task *task, const char *text, const struct row *row,
                int32_t *label, struct error *error) {
    if (!*text)
        return fail(error, "%s:%zu: the label is empty", row->path, row->line);
    *label = find_label(task, text);
    static bool has_told; /* warn once: the file may number its labels in another order */
    if (*label >= 0 && strcasecmp(text, task->labels[*label]) != 0 &&
        !__atomic_test_and_set(&has_told, __ATOMIC_RELAXED))
        say("%s has numbers for labels, which index the model's: 0 is '%.40s', and 1 is '%.40s'",
            row->path, task->labels[0], task->labels[1]);
    if (*label >= 0)
        return true;
    return fail(error,
                "%s:%zu: the label '%.80s' is not one of the model's %zu ('%.40s', '%.40s'%s); if "
                "the data has changed, compile again, or list the task's labels%s",
                row->path, row->line, text, task->label_count, task->labels[0], task->labels[1],
                task->label_count > 2 ? ", ..." : "",
                strcmp(text, "-1") ? "" : ". GLUE's test sets have -1 for no label: use predict");
}

/* "1,5" is read as a decimal. "1,500" could mean 1500, so it is refused unless the file is known to
 * use decimal commas. */
static bool parse_number(struct item item, bool has_decimal_comma, float *number) {
    char *text = format_string("%.*s", (int)item.length, item.text), *comma = strchr(text, ','),
         *end;
    if (comma && (has_decimal_comma || strlen(comma + 1) != 3 || strtol(text, NULL, 10) == 0))
        *comma = '.';
    *number = strtof(text, &end);
    bool ok = end > text && !*end && isfinite(*number) && !strpbrk(text, "xX");
    free(text);
    return ok;
}

bool read_numbers(const struct row *row, size_t wanted, float *numbers, struct error *error) {
    size_t count = 0;
    bool ok = true;
    for (struct item item = first_item(row->label); ok && next_item(&item, " ");)
        ok = count < wanted && parse_number(item, row->has_decimal_comma, &numbers[count++]);
    return (ok && count == wanted) ||
           fail(error,
                "%s:%zu: the target '%.60s' is not %zu plain number%s, with a decimal point and no "
                "marks for thousands",
                row->path, row->line, row->label, wanted, wanted > 1 ? "s" : "");
}

size_t index_of_largest(const float *values, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        if (values[i] > values[best])
            best = i;
    return best;
}

void softmax_of(const float *logits, size_t count, double *probabilities) {
    double top = logits[index_of_largest(logits, count)], total = 0;
    for (size_t i = 0; i < count; i++)
        total += probabilities[i] = exp(logits[i] - top);
    for (size_t i = 0; i < count; i++)
        probabilities[i] /= total;
}

json_t *json_lossy_string(const char *bytes, size_t length) {
    byte_array clean = {0};
    append_bytes(&clean, "", 0);
    for (size_t at = 0; at < length;) {
        utf8proc_int32_t code;
        utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)bytes + at,
                                                 (utf8proc_ssize_t)(length - at), &code);
        append_bytes(&clean, size > 0 ? bytes + at : "\xEF\xBF\xBD", size > 0 ? (size_t)size : 3);
        at += size > 0 ? (size_t)size : 1;
    }
    json_t *string = json_stringn(clean.items, clean.count);
    free(clean.items);
    return string;
}

json_t *describe_guess(const struct tokenizer *tokenizer, int32_t id, double probability) {
    byte_array text = {0};
    decode_token(tokenizer, id, &text);
    json_t *guess = json_pack("{si so sf}", "id", id, "text",
                              json_lossy_string(text.items, text.count), "score", probability);
    free(text.items);
    return guess;
}

bool read_labels(const struct ginc_task *task, const struct row *row, const char *separators,
                 id_list *labels, struct error *error) {
    bool ok = true;
    for (struct item item = first_item(row->label); ok && next_item(&item, separators);) {
        char *text = format_string("%.*s", (int)item.length, item.text);
        APPEND(*labels, 0);
        ok = read_label(task, text, row, &labels->items[labels->count - 1], error);
        free(text);
    }
    return ok;
}
