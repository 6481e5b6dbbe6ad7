/* Groups the tokens of running text into words. WordPiece marks its words. Other models cut inside
 * a word as they do before a comma, so there the characters on both sides decide. */
#include "tokenizers/pipeline.h"

#include <stdlib.h>
#include <string.h>

static bool stands_alone(int32_t code) {
    return is_punctuation(code) || is_chinese(code);
}

static bool is_one_space(const struct tokenizer *tokenizer, int32_t id) {
    byte_array text = {0};
    decode_token(tokenizer, id, &text);
    bool is_space = text.count == 1 && text.items[0] == ' ';
    free(text.items);
    return is_space;
}

static bool has_space(const char *text, size_t begin, size_t end) {
    struct characters between = {0};
    add_utf8(&between, text + begin, end - begin, 0);
    bool is_found = false;
    for (size_t i = 0; i < between.count; i++)
        is_found |= is_whitespace(between.items[i].code);
    free(between.items);
    return is_found;
}

static void find_words(const struct tokenizer *tokenizer, const char *text,
                       const token_list *tokens, word_list *words) {
    bool marks_words = tokenizer->pipeline->vocabulary.prefix, follows_blank = false;
    struct characters own = {0};
    struct text_word *word = NULL;
    int32_t last_code = 0;
    for (size_t i = 0; i < tokens->count; i++) {
        struct token token = tokens->items[i];
        own.count = 0;
        add_utf8(&own, text + token.begin, token.end - token.begin, token.begin);
        const struct character *first = own.items, *end = own.items + own.count;
        while (first < end && is_whitespace(first->code))
            first++;
        while (first < end && is_whitespace(end[-1].code))
            end--;
        bool is_blank = first == end;
        /* Tokens may share a character, as its bytes do. */
        if (!is_blank &&
            (!word || (first->begin >= word->end &&
                       (marks_words ? token.starts_word
                                    : stands_alone(last_code) || stands_alone(first->code) ||
                                          has_space(text, word->end, first->begin))))) {
            /* A word's space may be a token. In training, too, that is its first. */
            bool has_own_space = follows_blank && is_one_space(tokenizer, tokens->items[i - 1].id);
            APPEND(*words,
                   (struct text_word){.first_token = i - has_own_space, .begin = first->begin});
            word = &words->items[words->count - 1];
        }
        if (!is_blank && end[-1].end > word->end) {
            word->end = end[-1].end;
            last_code = end[-1].code;
        }
        follows_blank = is_blank;
    }
    free(own.items);
}

/* Adds the unknown token for each stretch between spaces that the tokenizer drops whole. */
static void mark_dropped_words(const struct tokenizer *tokenizer, const char *text,
                               const token_list *found, token_list *tokens) {
    static const char spaces[] = " \t\n";
    size_t next = 0, covered = 0;
    for (size_t begin = strspn(text, spaces), end; text[begin];
         begin = end + strspn(text + end, spaces)) {
        end = begin + strcspn(text + begin, spaces);
        for (; next < found->count && found->items[next].begin < end; next++) {
            APPEND(*tokens, found->items[next]);
            covered = found->items[next].end > covered ? found->items[next].end : covered;
        }
        if (covered <= begin && !has_space(text, begin, end))
            APPEND(*tokens, (struct token){
                                .id = tokenizer->unknown_id == NO_TOKEN ? 0 : tokenizer->unknown_id,
                                .begin = (uint32_t)begin,
                                .end = (uint32_t)end,
                                .starts_word = true});
    }
    for (; next < found->count; next++)
        APPEND(*tokens, found->items[next]);
}

void encode_words(struct encoder *encoder, const char *text, token_list *tokens, word_list *words) {
    uint32_t added = *text != ' ';
    char *spaced = format_string("%s%s", added ? " " : "", text);
    token_list found = {0};
    encode_start(encoder, spaced, strlen(spaced), SIZE_MAX, &found);
    for (size_t i = 0; i < found.count; i++) {
        found.items[i].begin -= found.items[i].begin ? added : 0;
        found.items[i].end -= found.items[i].end ? added : 0;
    }
    tokens->count = words->count = 0;
    mark_dropped_words(encoder->tokenizer, text, &found, tokens);
    find_words(encoder->tokenizer, text, tokens, words);
    free(found.items);
    free(spaced);
}
