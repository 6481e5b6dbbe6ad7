/* tokenizer.h: text to token ids. */
#pragma once

#include "ginc/program.h"
#include "support/error.h"
#include "support/memory.h"

typedef ARRAY(int32_t) token_list;

/* Each kind of tokenizer has this as its first member. */
struct tokenizer {
    const struct ginc_tokenizer_kind *kind;
    size_t vocabulary_size;
    int32_t start_id, separator_id, padding_id; /* [CLS], [SEP] and [PAD], or the like */
};

struct ginc_tokenizer_kind {
    /* Keeps pointers into `settings`' vocabulary. */
    struct tokenizer *(*open)(const struct ginc_tokenizer *settings, struct error *error);
    void (*close)(struct tokenizer *tokenizer);
    /* Appends the ids of `text`, which is valid UTF-8. It adds no special tokens. */
    void (*encode)(const struct tokenizer *tokenizer, const char *text, token_list *ids);
    /* Writes the files that transformers' AutoTokenizer reads. */
    bool (*export)(const struct tokenizer *tokenizer, size_t max_length, const char *folder,
                   struct error *error);
};
