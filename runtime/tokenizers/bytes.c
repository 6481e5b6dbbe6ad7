/* A token for each byte of UTF-8, whose id is the byte. BERT's special tokens follow. */
#include "tokenizers/export.h"

#include <stdlib.h>
#include <utf8proc.h>

enum { BYTE_COUNT = 256 };

static struct tokenizer *open_bytes(const struct ginc_tokenizer *settings, struct error *error) {
    (void)settings, (void)error;
    struct tokenizer *tokenizer = allocate(1, sizeof *tokenizer);
    *tokenizer =
        (struct tokenizer){&ginc_bytes, BYTE_COUNT + SPECIAL_COUNT, BYTE_COUNT + SPECIAL_START,
                           BYTE_COUNT + SPECIAL_SEPARATOR, BYTE_COUNT + SPECIAL_PAD};
    return tokenizer;
}

static void close_bytes(struct tokenizer *tokenizer) {
    free(tokenizer);
}

static void encode_bytes(const struct tokenizer *tokenizer, const char *text, token_list *ids) {
    (void)tokenizer;
    for (; *text; text++)
        APPEND(*ids, (unsigned char)*text);
}

/* To transformers this is byte-level BPE with no merges, which spells each byte as a visible
 * character: itself if it is one in Latin-1, and otherwise the next from U+0100 on. */
static json_t *byte_vocabulary(void) {
    json_t *vocabulary = json_object();
    for (int byte = 0, next = BYTE_COUNT; byte < BYTE_COUNT; byte++) {
        bool is_visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
        utf8proc_uint8_t spelling[5] = {0};
        utf8proc_encode_char(is_visible ? byte : next++, spelling);
        json_object_set_new(vocabulary, (const char *)spelling, json_integer(byte));
    }
    return vocabulary;
}

static bool export_bytes(const struct tokenizer *tokenizer, size_t max_length, const char *folder,
                         struct error *error) {
    (void)tokenizer;
    struct special_token specials[SPECIAL_COUNT];
    name_special_tokens(specials);
    for (int32_t i = 0; i < SPECIAL_COUNT; i++)
        specials[i].id = BYTE_COUNT + i;
    json_t *byte_level = json_pack("{ss sb sb sb}", "type", "ByteLevel", "add_prefix_space", 0,
                                   "trim_offsets", 0, "use_regex", 0);
    json_t *pipeline =
        json_pack("{sO so s{ss so s[]}}", "pre_tokenizer", byte_level, "decoder", byte_level,
                  "model", "type", "BPE", "vocab", byte_vocabulary(), "merges");
    json_t *config = json_pack("{ss sb}", "tokenizer_class", "PreTrainedTokenizerFast",
                               "split_special_tokens", 1);
    return export_tokenizer_files(pipeline, config, specials, max_length, folder, error);
}

const struct ginc_tokenizer_kind ginc_bytes = {open_bytes, close_bytes, encode_bytes, export_bytes};
