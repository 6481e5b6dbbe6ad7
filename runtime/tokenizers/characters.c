#include "tokenizers/pipeline.h"

#include <ctype.h>
#include <stdlib.h>
#include <utf8proc.h>

void add_utf8(struct characters *out, const char *text, size_t length, uint32_t offset) {
    RESERVE(*out, out->count + length);
    for (uint32_t at = 0, size; at < length; at += size) {
        utf8proc_int32_t code = (unsigned char)text[at];
        utf8proc_ssize_t found = code < 0x80
                                     ? 1
                                     : utf8proc_iterate((const utf8proc_uint8_t *)text + at,
                                                        (utf8proc_ssize_t)(length - at), &code);
        size = found > 0 ? (uint32_t)found : 1;
        out->items[out->count++] = (struct character){
            .code = found > 0 ? code : 0xFFFD, .begin = offset + at, .end = offset + at + size};
    }
}

void add_like(struct characters *out, int32_t code, struct character source) {
    if (out->count == out->capacity)
        RESERVE(*out, out->count + 1);
    out->items[out->count++] =
        (struct character){.code = code, .begin = source.begin, .end = source.end};
}

void append_code(byte_array *text, int32_t code) {
    if (text->count + 5 > text->capacity)
        RESERVE(*text, text->count + 5);
    text->count +=
        (size_t)utf8proc_encode_char(code, (utf8proc_uint8_t *)text->items + text->count);
    text->items[text->count] = '\0';
}

bool is_whitespace(int32_t code) {
    if (code < 0x80)
        return code == ' ' || (code >= '\t' && code <= '\r');
    utf8proc_category_t category = utf8proc_category(code);
    return code == 0x85 || (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_word_character(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || code == 0x200C || code == 0x200D;
}

bool is_punctuation(int32_t code) {
    if (code < 0x80)
        return ispunct(code);
    utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO;
}

bool is_chinese(int32_t code) {
    static const int32_t ranges[][2] = {{0x4E00, 0x9FFF},   {0x3400, 0x4DBF},   {0x20000, 0x2A6DF},
                                        {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0xF900, 0xFAFF},
                                        {0x2F800, 0x2FA1F}};
    for (size_t i = 0; code >= 0x3400 && i < sizeof ranges / sizeof ranges[0]; i++)
        if (code >= ranges[i][0] && code <= ranges[i][1])
            return true;
    return false;
}

void run_steps(const step_list *steps, struct characters *text, struct characters *spare) {
    for (const struct step *step = steps->items; step && step < steps->items + steps->count;
         step++) {
        spare->count = 0;
        for (size_t begin = 0, end; begin < text->count; begin = end) {
            for (end = begin + 1; end < text->count && !text->items[end].starts_word;)
                end++;
            size_t first = spare->count;
            step->run(step, text->items + begin, end - begin, spare);
            if (spare->count > first)
                spare->items[first].starts_word = true;
        }
        struct characters done = *spare;
        *spare = *text;
        *text = done;
    }
}

void free_steps(step_list *steps) {
    for (size_t i = 0; i < steps->count; i++) {
        free(steps->items[i].pattern.items);
        free(steps->items[i].content.items);
        free(steps->items[i].table.items);
    }
    free(steps->items);
}

size_t grapheme_length(const struct character *in, size_t count) {
    utf8proc_int32_t state = 0;
    size_t length = 1;
    while (length < count &&
           !utf8proc_grapheme_break_stateful(in[length - 1].code, in[length].code, &state))
        length++;
    return length;
}

const char *json_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

bool json_flag(const json_t *object, const char *key, bool fallback) {
    const json_t *value = json_object_get(object, key);
    return json_is_boolean(value) ? json_is_true(value) : fallback;
}
