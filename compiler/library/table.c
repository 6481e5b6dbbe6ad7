#include "library/library.h"

/* In the order of the reference page. */
static const struct configurable *const rows[] = {
    &train,
    &dataset,
    &wordpiece,
    &sentencepiece,
    &tokenizer_json,
    &bytes,
    &pretrained_model,
    &bert,
    &gpt2,
    &lora,
    &text_classification,
    &causal_lm,
    &adamw,
    &polynomial_decay,
    &evaluation,
    &one_device,
    &cpu,
    &sum_fn,
    &product_fn,
    &bool_fn,
    &string_split_fn,
    &gin_singleton,
    &gin_macro,
    NULL,
};

const configurable_table library = rows;
