#include "data/examples.h"

#include "tasks/task.h"

#include <stdlib.h>
#include <string.h>

bool example_maker_open(struct example_maker *maker, const struct ginc_program *program,
                        struct error *error) {
    *maker = (struct example_maker){program, tokenizer_open(&program->tokenizer, error)};
    maker->encoder = maker->tokenizer ? encoder_create(maker->tokenizer) : NULL;
    return maker->tokenizer;
}

void example_maker_close(struct example_maker *maker) {
    if (maker->tokenizer) {
        encoder_destroy(maker->encoder);
        tokenizer_close(maker->tokenizer);
    }
    free(maker->texts[0].items);
    free(maker->texts[1].items);
    free(maker->ids.items);
    free(maker->extras.items);
}

void tokenize_row(struct example_maker *maker, const struct row *row) {
    for (size_t i = 0; i < 2; i++) {
        maker->texts[i].count = 0;
        if (row->text[i])
            encode_text(maker->encoder, row->text[i], strlen(row->text[i]), &maker->texts[i]);
    }
}

size_t room_for_texts(const struct example_maker *maker, size_t text_count) {
    return maker->program->settings.max_length + text_count -
           maker->tokenizer->templates[text_count - 1].count;
}

/* Hugging Face's "longest first": the shorter text keeps all it has, up to half of the room. */
bool truncate_texts(struct example_maker *maker, size_t text_count) {
    token_list *texts = maker->texts;
    size_t room = room_for_texts(maker, text_count);
    if (texts[0].count + texts[1].count <= room)
        return false;
    token_list *shorter = &texts[texts[0].count > texts[1].count];
    token_list *longer = &texts[texts[0].count <= texts[1].count];
    if (shorter->count > room / 2)
        shorter->count = room / 2;
    longer->count = room - shorter->count;
    return true;
}

void frame_texts(struct example_maker *maker, const token_list *texts, size_t text_count) {
    const struct text_template *frame = &maker->tokenizer->templates[text_count - 1];
    maker->ids.count = 0;
    maker->second_type_from = UINT32_MAX;
    for (size_t i = 0; i < frame->count; i++) {
        int32_t item = frame->items[i];
        if (i == frame->second_type_from)
            maker->second_type_from = (uint32_t)maker->ids.count;
        if (item >= 0) {
            APPEND(maker->ids, item);
            continue;
        }
        const token_list *text = &texts[item == SECOND_TEXT];
        maker->text_starts[item == SECOND_TEXT] = (uint32_t)maker->ids.count;
        for (size_t t = 0; t < text->count; t++)
            APPEND(maker->ids, text->items[t].id);
    }
}

static void add_numbers(struct examples *examples, const int32_t *numbers, size_t count) {
    RESERVE(examples->numbers, examples->numbers.count + count);
    if (count)
        memcpy(examples->numbers.items + examples->numbers.count, numbers, count * sizeof *numbers);
    examples->numbers.count += count;
}

void commit_example(struct example_maker *maker, struct examples *examples) {
    /* A tokenizer that adds no special tokens leaves nothing of an empty text. */
    if (maker->ids.count == 0)
        APPEND(maker->ids, maker->tokenizer->end_id == NO_TOKEN ? 0 : maker->tokenizer->end_id);
    int32_t sizes[] = {(int32_t)maker->ids.count, (int32_t)maker->extras.count,
                       (int32_t)maker->second_type_from};
    APPEND(examples->starts, examples->numbers.count);
    add_numbers(examples, sizes, 3);
    add_numbers(examples, maker->ids.items, maker->ids.count);
    add_numbers(examples, maker->extras.items, maker->extras.count);
    examples->tokens += maker->ids.count;
    maker->ids.count = maker->extras.count = 0;
}

struct example example_at(const struct examples *examples, size_t index) {
    const int32_t *sizes = examples->numbers.items + examples->starts.items[index];
    return (struct example){sizes + 3, sizes + 3 + sizes[0], (uint32_t)sizes[0], (uint32_t)sizes[1],
                            (uint32_t)sizes[2]};
}

bool check_text_count(const struct ginc_task *task, const struct row *row, struct error *error) {
    const char *kinds[] = {NULL, "single texts", "pairs of texts"};
    size_t count = row->text[1] ? 2 : 1;
    return count == task->text_count ||
           fail(error, "%s: this file has %s, but the model takes %s; see Dataset.text", row->path,
                kinds[count], kinds[task->text_count]);
}

bool add_row(struct example_maker *maker, const struct row *row, struct examples *examples,
             struct error *error) {
    const struct ginc_task *task = &maker->program->task;
    if (!check_text_count(task, row, error))
        return false;
    tokenize_row(maker, row);
    examples->rows++;
    return task->kind->add_row(maker, row, examples, error);
}

bool read_examples(struct example_maker *maker, const struct ginc_dataset *dataset,
                   const char *data_dir, struct examples *examples, struct error *error) {
    const struct ginc_task_kind *task = maker->program->task.kind;
    struct row_reader *reader = rows_open(dataset, data_dir, task->needs_labels, error);
    if (!reader)
        return false;
    bool ok = true;
    struct row row;
    for (enum read_result result; ok && (result = rows_next(reader, &row, error)) != READ_ENDED;)
        ok = result == READ_OK && add_row(maker, &row, examples, error);
    if (ok && task->end_rows)
        task->end_rows(maker, examples);
    ok = ok && (examples->starts.count ||
                fail(error, "%s: there is too little text for one example", reader->input->name));
    rows_close(reader);
    return ok;
}

void examples_clear(struct examples *examples) {
    examples->numbers.count = examples->starts.count = 0;
}

void examples_free(struct examples *examples) {
    free(examples->numbers.items);
    free(examples->starts.items);
    *examples = (struct examples){0};
}
