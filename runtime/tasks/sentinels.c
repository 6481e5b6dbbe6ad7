#include "tasks/sentinels.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SENTINEL_START "<extra_id_"

bool borrows_sentinels(const struct ginc_task *task, const struct tokenizer *tokenizer) {
    return !strstr(token_text(tokenizer, (int32_t)task->first_sentinel), SENTINEL_START "0>");
}

void frame_with_sentinels(struct example_maker *maker, const char *text,
                          struct examples *examples) {
    token_list *tokens = &maker->texts[0];
    uint32_t first = maker->task->first_sentinel;
    tokens->count = 0;
    for (const char *at = text; (at = strstr(at, SENTINEL_START)); at++) {
        const char *digits = at + strlen(SENTINEL_START);
        char *end;
        unsigned long number = strtoul(digits, &end, 10);
        if (!isdigit((unsigned char)*digits) || *end != '>' || number > first)
            continue;
        encode_text(maker->encoder, text, (size_t)(at - text), tokens);
        APPEND(*tokens, (struct token){.id = (int32_t)(first - number)});
        text = end + 1;
    }
    encode_text(maker->encoder, text, strlen(text), tokens);
    examples->totals.truncated += truncate_texts(maker, 1);
    frame_texts(maker, tokens, 1);
}

void write_spans(const struct ginc_task *task, const struct tokenizer *tokenizer,
                 const id_list *made, byte_array *text) {
    text->count = 0;
    append_bytes(text, "", 0);
    for (uint32_t i = 0, next = 0; i < made->count; i++) {
        char name[32];
        if ((uint32_t)made->items[i] == task->first_sentinel - next)
            append_bytes(text, name,
                         (size_t)snprintf(name, sizeof name, SENTINEL_START "%u>", next++));
        else
            decode_token(tokenizer, made->items[i], text);
    }
}
