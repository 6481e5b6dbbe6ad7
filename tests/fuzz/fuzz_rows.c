/* Any bytes as a data file for each task, with its format detected, through to the examples. */
#include "as_file.h"
#include "batch/corpus.h"
#include "tasks/task.h"

static const char tokenizer[] =
    "{\"pre_tokenizer\": {\"type\": \"BertPreTokenizer\"}, \"post_processor\": {\"type\": "
    "\"BertProcessing\", \"cls\": [\"c\", 0], \"sep\": [\"s\", 1]}, \"model\": {\"vocab\": {\"c\": "
    "0, "
    "\"s\": 1, \"u\": 2, \"a\": 3, \"b\": 4}, \"unk_token\": \"u\", \"max_input_chars_per_word\": "
    "9}}";

static void predict_on(struct example_maker *maker, const struct ginc_dataset *dataset) {
    struct examples examples = {0};
    struct error error;
    struct row row;
    struct row_reader *reader = rows_open(dataset, NULL, rows_wanted(maker->task, false), &error);
    maker->purpose = FOR_PREDICTION;
    while (reader && rows_next(reader, &row, &error) == READ_OK &&
           add_row(maker, &row, &examples, &error))
        continue;
    if (reader)
        rows_close(reader);
    examples_free(&examples);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const labels[] = {"O", "B-x"};
    const struct ginc_task tasks[] = {
        {.kind = &ginc_text_classification, .text_count = 1, .labels = labels, .label_count = 2},
        {.kind = &ginc_text_classification,
         .text_count = 1,
         .labels = labels,
         .label_count = 2,
         .is_multi_label = true},
        {.kind = &ginc_regression, .text_count = 1, .label_count = 1},
        {.kind = &ginc_token_classification, .text_count = 1, .labels = labels, .label_count = 2},
        {.kind = &ginc_question_answering, .text_count = 2, .label_count = 2, .doc_stride = 2},
        {&ginc_masked_lm, 1},
        {&ginc_causal_lm, 1},
    };
    const char *path = as_file(data, size);
    for (size_t i = 0; i < sizeof tasks / sizeof tasks[0]; i++) {
        struct ginc_dataset dataset = {.path = path, .skips_bad_rows = size % 3 == 0};
        if (tasks[i].kind == &ginc_causal_lm) {
            dataset.text[0].name = "{text} {a.0}";
            dataset.target.name = "label";
        }
        struct ginc_program program = {.settings = {.max_length = 8},
                                       .tokenizer = {tokenizer, "{}"}};
        struct example_maker maker;
        struct examples examples = {0};
        struct error error;
        if (!example_maker_open(&maker, &program, &tasks[i], &error))
            abort();
        maker.purpose = size % 2 ? FOR_TRAINING : FOR_EVALUATION;
        bool ok = read_examples(&maker, &dataset, NULL, 1, &examples, &error);
        for (size_t e = 0; ok && e < examples.starts.count; e++)
            if (example_at(&examples, e).length > program.settings.max_length)
                abort();
        examples_free(&examples);
        predict_on(&maker, &dataset);
        example_maker_close(&maker);
    }
    return 0;
}
