/* sentinels.h: a tokenizer that lacks T5's sentinels lends ordinary ids for them. People still read
 * and write those as <extra_id_0>, <extra_id_1> and so on. */
#pragma once
#include "batch/examples.h"

bool borrows_sentinels(const struct ginc_task *task, const struct tokenizer *tokenizer);
/* In place of frame_row. */
void frame_with_sentinels(struct example_maker *maker, const char *text, struct examples *examples);
/* In place of decode_text. Sentinels come in order, so any other borrowed id is its own token. */
void write_spans(const struct ginc_task *task, const struct tokenizer *tokenizer,
                 const id_list *made, byte_array *text);
