#include "tasks/questions.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_QUESTION = 64 };

struct question {
    const struct row *row;
    size_t capacity, step;           /* of the windows, in the context's tokens */
    size_t answer_begin, answer_end; /* in bytes; equal if there is none */
};

/* Some files give wrong offsets, so this takes the occurrence of the answer nearest to the stated
 * one. */
static bool locate_answer(struct question *question, struct examples *examples,
                          struct error *error) {
    const struct row *row = question->row;
    if (row->labels.count == 0)
        return true;
    const char *context = row->text[1], *stated = context, *best = NULL;
    for (int64_t skipped = 0; *stated && (skipped < row->answer_start || (*stated & 0xC0) == 0x80);
         stated++)
        skipped += (*stated & 0xC0) != 0x80;
    char *copy = format_string("%s", row->labels.first), *text = trim(copy);
    stated += text - copy;
    for (const char *at = context; *text && (at = strstr(at, text)); at++)
        best = !best || labs(at - stated) < labs(best - stated) ? at : best;
    question->answer_begin = best ? (size_t)(best - context) : 0;
    question->answer_end = best ? question->answer_begin + strlen(text) : 0;
    free(copy);
    examples->totals.moved_answers += best != stated;
    return best || fail(error, "%s: the answer to the question '%s' is not in its context",
                        row->path, row->id ? row->id : row->text[0]);
}

static size_t window_length(const struct question *question, size_t first, size_t total) {
    return total - first < question->capacity ? total - first : question->capacity;
}

/* A token's best window is the one that maximises the smaller of its left and right contexts. */
static size_t best_window(const struct question *question, size_t token, size_t total) {
    size_t best = 0, best_score = 0;
    size_t first = token < question->capacity
                       ? 0
                       : ((token - question->capacity) / question->step + 1) * question->step;
    for (; first <= token; first += question->step) {
        size_t length = window_length(question, first, total), left = token - first,
               right = length - 1 - left;
        size_t score = 100 * (left < right ? left : right) + length;
        best = score > best_score ? first : best;
        best_score = score > best_score ? score : best_score;
        if (first + length == total)
            break;
    }
    return best;
}

static void add_window(struct example_maker *maker, const struct question *question, size_t first,
                       struct examples *examples) {
    const token_list *context = &maker->texts[1];
    size_t length = window_length(question, first, context->count);
    const struct token *tokens = length ? context->items + first : NULL;
    frame_texts(maker, (token_list[]){maker->texts[0], {(struct token *)tokens, length}}, 2);

    /* Without the whole answer, both ends point to the first token. */
    size_t start = 0, end = length;
    while (start < length && tokens[start].end <= question->answer_begin)
        start++;
    while (end > start && tokens[end - 1].begin >= question->answer_end)
        end--;
    bool is_last = first + length == context->count;
    bool has_answer = end > start && (first == 0 || tokens[-1].end <= question->answer_begin) &&
                      (is_last || tokens[length].begin >= question->answer_end);
    uint32_t offset = maker->text_starts[1];
    int32_t head[] = {has_answer ? (int32_t)(offset + start) : 0,
                      has_answer ? (int32_t)(offset + end - 1) : 0, is_last, (int32_t)offset,
                      (int32_t)length};
    for (size_t i = 0; i < CONTEXT_TOKENS; i++)
        APPEND(maker->extras, head[i]);
    for (size_t i = 0; maker->purpose != FOR_TRAINING && i < length; i++) {
        APPEND(maker->extras, (int32_t)tokens[i].begin);
        APPEND(maker->extras, (int32_t)tokens[i].end);
        APPEND(maker->extras, best_window(question, first + i, context->count) == first);
    }
    if (maker->purpose != FOR_TRAINING && is_last) {
        add_extra_text(maker, question->row->text[1]);
        add_extra_text(maker, question->row->id ? question->row->id : "");
        add_extra_list(maker, question->row->labels);
    }
    commit_example(maker, examples);
}

static bool add_tokenized(struct example_maker *maker, const struct row *row,
                          struct examples *examples, struct error *error) {
    if (maker->purpose != FOR_TRAINING)
        return fail(error,
                    "%s: answers are spans of text, which a TFRecord file lacks; evaluate on JSON",
                    row->path);
    if (!frame_row(maker, row, examples, error))
        return false;
    APPEND(maker->extras, row->numbers[row->id_count]);
    APPEND(maker->extras, row->numbers[row->id_count + 1]);
    commit_example(maker, examples);
    return true;
}

bool add_question(struct example_maker *maker, const struct row *row, struct examples *examples,
                  struct error *error) {
    if (row->numbers)
        return add_tokenized(maker, row, examples, error);
    struct question question = {row};
    if (!locate_answer(&question, examples, error))
        return false;
    tokenize_row(maker, row);
    size_t capacity = text_capacity(maker, 2),
           longest = capacity / 2 < LONGEST_QUESTION ? capacity / 2 : LONGEST_QUESTION;
    examples->totals.truncated += maker->texts[0].count > longest;
    maker->texts[0].count = maker->texts[0].count > longest ? longest : maker->texts[0].count;
    question.capacity = capacity - maker->texts[0].count;
    size_t stride = maker->task->doc_stride, first = 0;
    question.step = stride < question.capacity ? stride : question.capacity;
    for (; first + question.capacity < maker->texts[1].count; first += question.step)
        add_window(maker, &question, first, examples);
    add_window(maker, &question, first, examples);
    return true;
}
