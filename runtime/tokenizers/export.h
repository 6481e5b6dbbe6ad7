/* export.h: the parts of tokenizer.json and tokenizer_config.json that tokenizers share. */
#pragma once

#include "support/files.h"
#include "tokenizers/tokenizer.h"

struct special_token {
    const char *role; /* as tokenizer_config.json names it */
    const char *text;
    int32_t id; /* negative if the vocabulary lacks it */
};

enum {
    SPECIAL_PAD,
    SPECIAL_UNKNOWN,
    SPECIAL_START,
    SPECIAL_SEPARATOR,
    SPECIAL_MASK,
    SPECIAL_COUNT
};

/* BERT's five, with no ids. */
void name_special_tokens(struct special_token specials[SPECIAL_COUNT]);
/* Completes `pipeline` and `config` with the special tokens, writes them, and releases them. */
bool export_tokenizer_files(json_t *pipeline, json_t *config,
                            const struct special_token specials[SPECIAL_COUNT], size_t max_length,
                            const char *folder, struct error *error);
