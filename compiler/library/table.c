#include "library/library.h"

/* In the order of the reference page. */
static const struct configurable *const rows[] = {
    &train,
    &dataset,
    &wordpiece,
    &bytes,
    &bert,
    &text_classification,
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
