/* A line of tokenizer.json, then text. Every token must be in the vocabulary, and in the text. */
#include "as_file.h"
#include "tokenizers/tokenizer.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *json = format_string("%.*s\n", (int)size, (const char *)data), *text = strchr(json, '\n');
    *text++ = '\0';
    struct error error;
    struct tokenizer *tokenizer = tokenizer_open(&(struct ginc_tokenizer){json, "{}"}, &error);
    if (tokenizer) {
        struct encoder *encoder = encoder_create(tokenizer);
        token_list tokens = {0};
        byte_array decoded = {0};
        encode_text(encoder, text, strlen(text), &tokens);
        for (size_t i = 0; i < tokens.count; i++) {
            struct token token = tokens.items[i];
            if ((size_t)token.id >= tokenizer->vocabulary_size || token.begin > token.end ||
                token.end > strlen(text))
                abort();
            decode_token(tokenizer, token.id, &decoded);
        }
        free(tokens.items);
        free(decoded.items);
        encoder_destroy(encoder);
        tokenizer_close(tokenizer);
    }
    free(json);
    return 0;
}
