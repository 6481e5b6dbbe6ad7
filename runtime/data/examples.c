#include "data/examples.h"

#include "tasks/task.h"

#include <stdlib.h>
#include <string.h>

void example_maker_close(struct example_maker *maker) {
    if (maker->tokenizer)
        maker->tokenizer->kind->close(maker->tokenizer);
    free(maker->texts[0].items);
    free(maker->texts[1].items);
}

bool check_text_count(const struct ginc_task *task, const struct row *row, struct error *error) {
    const char *kinds[] = {NULL, "single texts", "pairs of texts"};
    size_t count = row->text[1] ? 2 : 1;
    return count == task->text_count ||
           fail(error, "%s: this file has %s, but the model takes %s; see Dataset.text", row->path,
                kinds[count], kinds[task->text_count]);
}

/* Hugging Face's "longest first": the shorter text keeps all it has, up to half of the room. */
static void truncate_texts(token_list texts[2], size_t room) {
    token_list *shorter = &texts[texts[0].count > texts[1].count];
    token_list *longer = &texts[texts[0].count <= texts[1].count];
    if (shorter->count > room / 2)
        shorter->count = room / 2;
    longer->count = room - shorter->count;
}

bool add_example(struct example_maker *maker, const struct row *row, struct examples *examples,
                 struct error *error) {
    const struct ginc_task *task = &maker->program->task;
    struct tokenizer *tokenizer = maker->tokenizer;
    struct example example = {.start = examples->tokens.count};
    if (!check_text_count(task, row, error) ||
        (row->label && !task->kind->read_label(task, row, &example.label, error)))
        return false;

    token_list *texts = maker->texts;
    texts[0].count = texts[1].count = 0;
    for (size_t i = 0; i < task->text_count; i++)
        tokenizer->kind->encode(tokenizer, row->text[i], &texts[i]);
    size_t room = maker->program->settings.max_length - 1 - task->text_count;
    if (texts[0].count + texts[1].count > room) {
        truncate_texts(texts, room);
        examples->truncated++;
    }

    APPEND(examples->tokens, tokenizer->start_id);
    for (size_t i = 0; i < task->text_count; i++) {
        for (size_t j = 0; j < texts[i].count; j++)
            APPEND(examples->tokens, texts[i].items[j]);
        APPEND(examples->tokens, tokenizer->separator_id);
    }
    example.length = (uint32_t)(examples->tokens.count - example.start);
    example.first_text_length = (uint32_t)texts[0].count + 2;
    APPEND(examples->list, example);
    return true;
}

bool read_examples(struct example_maker *maker, const struct ginc_dataset *dataset,
                   const char *data_dir, struct examples *examples, struct error *error) {
    struct row_reader *reader = rows_open(dataset, data_dir, true, error);
    if (!reader)
        return false;
    bool ok = true;
    struct row row;
    for (enum read_result result; ok && (result = rows_next(reader, &row, error)) != READ_ENDED;)
        ok = result == READ_OK && add_example(maker, &row, examples, error);
    rows_close(reader);
    return ok;
}

void examples_free(struct examples *examples) {
    free(examples->list.items);
    free(examples->tokens.items);
    *examples = (struct examples){0};
}
