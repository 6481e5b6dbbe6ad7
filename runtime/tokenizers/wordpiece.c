/* BERT's tokenizer, as Hugging Face's fast one behaves. Text is cleaned, lower-cased and stripped
 * of accents if asked, and split at spaces, punctuation and Chinese characters. Each word then
 * becomes the longest pieces that the vocabulary has, from the left, or one [UNK]. */
#include "support/string_table.h"
#include "tokenizers/export.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum { LONGEST_WORD = 100 }; /* in characters */

struct wordpiece {
    struct tokenizer tokenizer;
    const char *vocabulary;
    bool do_lower_case;
    struct string_table starts, continuations; /* the second without their "##" */
    struct special_token specials[SPECIAL_COUNT];
};

static void close_wordpiece(struct tokenizer *tokenizer) {
    struct wordpiece *wordpiece = (struct wordpiece *)tokenizer;
    string_table_free(&wordpiece->starts);
    string_table_free(&wordpiece->continuations);
    free(wordpiece);
}

static struct tokenizer *open_wordpiece(const struct ginc_tokenizer *settings,
                                        struct error *error) {
    struct wordpiece *wordpiece = allocate(1, sizeof *wordpiece);
    wordpiece->vocabulary = settings->vocabulary;
    wordpiece->do_lower_case = settings->do_lower_case;
    int32_t id = 0;
    for (const char *token = settings->vocabulary; *token; id++) {
        size_t length = strcspn(token, "\n");
        if (length > 2 && !strncmp(token, "##", 2))
            string_table_set(&wordpiece->continuations, token + 2, length - 2, id);
        else
            string_table_set(&wordpiece->starts, token, length, id);
        token += length + 1;
    }
    struct special_token *specials = wordpiece->specials;
    name_special_tokens(specials);
    for (size_t i = 0; i < SPECIAL_COUNT; i++) {
        specials[i].id =
            string_table_get(&wordpiece->starts, specials[i].text, strlen(specials[i].text));
        if (specials[i].id < 0 && i != SPECIAL_MASK) {
            fail(error, "the vocabulary lacks the token %s", specials[i].text);
            close_wordpiece(&wordpiece->tokenizer);
            return NULL;
        }
    }
    wordpiece->tokenizer =
        (struct tokenizer){&ginc_wordpiece, (size_t)id, specials[SPECIAL_START].id,
                           specials[SPECIAL_SEPARATOR].id, specials[SPECIAL_PAD].id};
    return &wordpiece->tokenizer;
}

struct splitter {
    const struct wordpiece *wordpiece;
    token_list *ids;
    size_t characters, length; /* of the word so far */
    char word[4 * LONGEST_WORD];
};

static bool add_pieces(const struct splitter *splitter) {
    const struct string_table *table = &splitter->wordpiece->starts;
    for (size_t begin = 0, end; begin < splitter->length; begin = end) {
        int32_t id;
        for (end = splitter->length;
             (id = string_table_get(table, splitter->word + begin, end - begin)) < 0;) {
            while (--end > begin && (splitter->word[end] & 0xC0) == 0x80)
                continue;
            if (end == begin)
                return false;
        }
        APPEND(*splitter->ids, id);
        table = &splitter->wordpiece->continuations;
    }
    return true;
}

static void end_word(struct splitter *splitter) {
    size_t count = splitter->ids->count;
    if (splitter->characters > LONGEST_WORD || !add_pieces(splitter)) {
        splitter->ids->count = count;
        APPEND(*splitter->ids, splitter->wordpiece->specials[SPECIAL_UNKNOWN].id);
    }
    splitter->characters = splitter->length = 0;
}

static bool is_punctuation(int32_t c) {
    if (c < 0x80)
        return ispunct(c);
    utf8proc_category_t category = utf8proc_category(c);
    return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO;
}

static bool is_chinese(int32_t c) {
    static const int32_t ranges[][2] = {{0x4E00, 0x9FFF},   {0x3400, 0x4DBF},   {0x20000, 0x2A6DF},
                                        {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0xF900, 0xFAFF},
                                        {0x2F800, 0x2FA1F}};
    for (size_t i = 0; i < sizeof ranges / sizeof ranges[0]; i++)
        if (c >= ranges[i][0] && c <= ranges[i][1])
            return true;
    return false;
}

static void add_character(struct splitter *splitter, int32_t c, bool stands_alone) {
    stands_alone |= is_punctuation(c);
    if (stands_alone)
        end_word(splitter);
    if (++splitter->characters <= LONGEST_WORD)
        splitter->length +=
            (size_t)utf8proc_encode_char(c, (utf8proc_uint8_t *)splitter->word + splitter->length);
    if (stands_alone)
        end_word(splitter);
}

static void add_beyond_ascii(struct splitter *splitter, int32_t c) {
    utf8proc_category_t category = utf8proc_category(c);
    if (c == 0xFFFD || category >= UTF8PROC_CATEGORY_CC)
        return;
    if (category >= UTF8PROC_CATEGORY_ZS) {
        end_word(splitter);
    } else if (!splitter->wordpiece->do_lower_case) {
        add_character(splitter, c, is_chinese(c));
    } else {
        utf8proc_int32_t parts[8];
        utf8proc_ssize_t count = utf8proc_decompose_char(c, parts, 8, UTF8PROC_DECOMPOSE, NULL);
        for (utf8proc_ssize_t i = 0; i < count; i++)
            if (utf8proc_category(parts[i]) != UTF8PROC_CATEGORY_MN)
                add_character(splitter, utf8proc_tolower(parts[i]), is_chinese(c));
    }
}

static const struct special_token *special_at(const struct wordpiece *wordpiece, const char *text) {
    for (size_t i = 0; *text == '[' && i < SPECIAL_COUNT; i++) {
        const struct special_token *special = &wordpiece->specials[i];
        if (special->id >= 0 && !strncmp(text, special->text, strlen(special->text)))
            return special;
    }
    return NULL;
}

static void encode_wordpiece(const struct tokenizer *tokenizer, const char *text, token_list *ids) {
    const struct wordpiece *wordpiece = (const struct wordpiece *)tokenizer;
    struct splitter splitter = {.wordpiece = wordpiece, .ids = ids};
    while (*text) {
        const struct special_token *special = special_at(wordpiece, text);
        utf8proc_int32_t c = (unsigned char)*text;
        if (special) {
            end_word(&splitter);
            APPEND(*ids, special->id);
            text += strlen(special->text);
        } else if (c >= 0x80) {
            text += utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &c);
            add_beyond_ascii(&splitter, c);
        } else {
            text++;
            if (c == ' ' || c == '\t' || c == '\n' || c == '\r')
                end_word(&splitter);
            else if (!iscntrl(c))
                add_character(&splitter, wordpiece->do_lower_case ? tolower(c) : c, false);
        }
    }
    end_word(&splitter);
}

static bool export_wordpiece(const struct tokenizer *tokenizer, size_t max_length,
                             const char *folder, struct error *error) {
    const struct wordpiece *wordpiece = (const struct wordpiece *)tokenizer;
    if (!write_text_file(folder, "vocab.txt", wordpiece->vocabulary, error))
        return false;
    json_t *ids = json_object();
    json_int_t id = 0;
    for (const char *token = wordpiece->vocabulary; *token; token += strcspn(token, "\n") + 1)
        json_object_setn_new(ids, token, strcspn(token, "\n"), json_integer(id++));
    json_t *pipeline =
        json_pack("{s{ss sb sb sn sb} s{ss} s{ss ss sb} s{ss ss ss si so}}", "normalizer", "type",
                  "BertNormalizer", "clean_text", 1, "handle_chinese_chars", 1, "strip_accents",
                  "lowercase", wordpiece->do_lower_case, "pre_tokenizer", "type",
                  "BertPreTokenizer", "decoder", "type", "WordPiece", "prefix", "##", "cleanup", 1,
                  "model", "type", "WordPiece", "unk_token", "[UNK]", "continuing_subword_prefix",
                  "##", "max_input_chars_per_word", LONGEST_WORD, "vocab", ids);
    json_t *config = json_pack("{ss sb}", "tokenizer_class", "BertTokenizer", "do_lower_case",
                               wordpiece->do_lower_case);
    return export_tokenizer_files(pipeline, config, wordpiece->specials, max_length, folder, error);
}

const struct ginc_tokenizer_kind ginc_wordpiece = {open_wordpiece, close_wordpiece,
                                                   encode_wordpiece, export_wordpiece};
