/* examples.h: rows turned into token ids, laid end to end. */
#pragma once

#include "data/rows.h"
#include "tokenizers/tokenizer.h"

struct example {
    size_t start; /* in `tokens` */
    uint32_t length, first_text_length;
    int32_t label;
};

struct examples {
    ARRAY(struct example) list;
    token_list tokens;
    size_t truncated; /* how many were longer than max_length */
};

struct example_maker {
    const struct ginc_program *program;
    struct tokenizer *tokenizer;
    token_list texts[2];
};

/* Closes the tokenizer, if there is one. */
void example_maker_close(struct example_maker *maker);
/* Fails if the row is a pair where the task wants single texts, or the reverse. */
bool check_text_count(const struct ginc_task *task, const struct row *row, struct error *error);
bool add_example(struct example_maker *maker, const struct row *row, struct examples *examples,
                 struct error *error);
bool read_examples(struct example_maker *maker, const struct ginc_dataset *dataset,
                   const char *data_dir, struct examples *examples, struct error *error);
void examples_free(struct examples *examples);
