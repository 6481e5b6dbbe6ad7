#include "tokenizers/pipeline.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#define STEP(name)                                                                                 \
    static void name(__attribute__((unused)) const struct step *step, const struct character *in,  \
                     size_t count, struct characters *out)

static bool is_control(int32_t c) {
    if (c < 0x80)
        return iscntrl(c) && c != '\t' && c != '\n' && c != '\r';
    return c == 0xFFFD || utf8proc_category(c) >= UTF8PROC_CATEGORY_CC;
}

/* flags[0] drops control characters. flags[1] puts spaces round Chinese ones. */
STEP(clean_for_bert) {
    for (size_t i = 0; i < count; i++) {
        int32_t c = in[i].code;
        bool stands_alone = step->flags[1] && is_chinese(c);
        if (step->flags[0] && is_control(c))
            continue;
        if (stands_alone)
            add_like(out, ' ', in[i]);
        add_like(out, step->flags[0] && is_whitespace(c) ? ' ' : c, in[i]);
        if (stands_alone)
            add_like(out, ' ', in[i]);
    }
}

STEP(clean_for_translation) {
    for (size_t i = 0; i < count; i++) {
        int32_t c = in[i].code;
        bool is_space = c == '\t' || c == '\n' || c == '\f' || c == '\r' || c == 0x1680 ||
                        (c >= 0x200B && c <= 0x200F) || c == 0x2028 || c == 0x2029 || c == 0x2581 ||
                        c == 0xFEFF || c == 0xFFFD;
        if (is_space || !((c > 0 && c < ' ') || c == 0x7F || c == 0x8F || c == 0x9F))
            add_like(out, is_space ? ' ' : c, in[i]);
    }
}

STEP(lowercase) {
    for (size_t i = 0; i < count; i++) {
        int32_t c = in[i].code;
        add_like(out, c < 0x80 ? tolower(c) : utf8proc_tolower(c), in[i]);
        if (c == 0x130) /* the one capital that becomes two characters */
            add_like(out, 0x307, in[i]);
    }
}

/* flags[0] drops spacing and enclosing marks too. */
STEP(strip_marks) {
    utf8proc_category_t last = step->flags[0] ? UTF8PROC_CATEGORY_ME : UTF8PROC_CATEGORY_MN;
    for (size_t i = 0; i < count; i++) {
        utf8proc_category_t category =
            in[i].code < 0x80 ? UTF8PROC_CATEGORY_LL : utf8proc_category(in[i].code);
        if (category < UTF8PROC_CATEGORY_MN || category > last)
            add_like(out, in[i].code, in[i]);
    }
}

static int combining_class(int32_t c) {
    return c < 0x300 ? 0 : utf8proc_get_property(c)->combining_class;
}

/* flags[0] decomposes compatibility forms too. */
STEP(decompose) {
    enum { LONGEST_EXPANSION = 18, LONGEST_RUN_OF_MARKS = 64 };
    size_t first = out->count;
    for (size_t i = 0; i < count; i++) {
        utf8proc_int32_t parts[LONGEST_EXPANSION];
        parts[0] = in[i].code;
        utf8proc_ssize_t length =
            parts[0] < 0x80
                ? 1
                : utf8proc_decompose_char(
                      in[i].code, parts, LONGEST_EXPANSION,
                      UTF8PROC_DECOMPOSE | (step->flags[0] ? UTF8PROC_COMPAT : 0), NULL);
        for (utf8proc_ssize_t j = 0; j < length; j++) {
            add_like(out, parts[j], in[i]);
            /* Marks go in the order of their classes. */
            int class = combining_class(parts[j]);
            for (size_t k = out->count - 1;
                 class && k > first && out->count - k < LONGEST_RUN_OF_MARKS &&
                 combining_class(out->items[k - 1].code) > class;
                 k--) {
                out->items[k].code = out->items[k - 1].code;
                out->items[k - 1].code = parts[j];
            }
        }
    }
}

/* Follows `decompose`. */
STEP(compose) {
    ARRAY(utf8proc_int32_t) codes = {0};
    for (size_t i = 0, length; i < count; i += length) {
        length = grapheme_length(in + i, count - i);
        RESERVE(codes, length);
        for (size_t j = 0; j < length; j++)
            codes.items[j] = in[i + j].code;
        utf8proc_ssize_t kept = utf8proc_normalize_utf32(codes.items, (utf8proc_ssize_t)length,
                                                         UTF8PROC_COMPOSE | UTF8PROC_STABLE);
        for (utf8proc_ssize_t j = 0; j < kept; j++)
            add_like(out, codes.items[j], in[i + (size_t)j]);
    }
    free(codes.items);
}

/* flags[0] strips on the left, and flags[1] on the right. */
STEP(strip_spaces) {
    while (step->flags[1] && count && is_whitespace(in[count - 1].code))
        count--;
    size_t i = 0;
    while (step->flags[0] && i < count && is_whitespace(in[i].code))
        i++;
    for (; i < count; i++)
        add_like(out, in[i].code, in[i]);
}

/* As SentencePiece does, this leaves other white space. */
STEP(strip_plain_spaces) {
    while (count && in[count - 1].code == ' ')
        count--;
    size_t i = 0;
    while (i < count && in[i].code == ' ')
        i++;
    for (; i < count; i++)
        add_like(out, in[i].code, in[i]);
}

/* With flags[0], the pattern's last character may repeat. With flags[1], it must start the text. */
STEP(replace) {
    const struct characters *pattern = &step->pattern;
    for (size_t i = 0; i < count;) {
        size_t length = 0;
        while (length < pattern->count && i + length < count &&
               in[i + length].code == pattern->items[length].code)
            length++;
        if (length == 0 || length < pattern->count || (step->flags[1] && i)) {
            add_like(out, in[i].code, in[i]);
            i++;
            continue;
        }
        for (i += length; step->flags[0] && i < count && in[i].code == in[i - 1].code;)
            i++;
        for (size_t j = 0; j < step->content.count; j++)
            add_like(out, step->content.items[j].code, in[i - 1]);
    }
}

STEP(prepend) {
    for (size_t j = 0; j < step->content.count; j++)
        add_like(out, step->content.items[j].code, in[0]);
    for (size_t i = 0; i < count; i++)
        add_like(out, in[i].code, in[i]);
}

static void add_bert_steps(step_list *steps, const json_t *json) {
    bool lowers = json_flag(json, "lowercase", true);
    APPEND(*steps, (struct step){clean_for_bert,
                                 {json_flag(json, "clean_text", true),
                                  json_flag(json, "handle_chinese_chars", true)}});
    if (json_flag(json, "strip_accents", lowers)) {
        APPEND(*steps, (struct step){decompose});
        APPEND(*steps, (struct step){strip_marks});
    }
    if (lowers)
        APPEND(*steps, (struct step){lowercase});
}

/* Of regular expressions, it takes those that transformers writes for SentencePiece's models. */
static bool read_replacement(struct step *step, const json_t *json, struct error *error) {
    const json_t *pattern = json_object_get(json, "pattern");
    const char *text = json_text(pattern, "String"), *content = json_text(json, "content"),
               *regex = json_text(pattern, "Regex");
    if (!strcmp(regex, "\\A +| +\\z") && !*content) {
        step->run = strip_plain_spaces;
        return true;
    }
    if (!strcmp(regex, " {2,}")) {
        text = "  ";
        step->flags[0] = true;
    } else if (!strcmp(regex, "\\A\xE2\x96\x81")) {
        text = regex + 2;
        step->flags[1] = true;
    } else if (json_object_get(pattern, "Regex")) {
        return fail(error, "ginc lacks the normalizer Replace for the pattern '%s'", regex);
    }
    step->run = replace;
    add_utf8(&step->pattern, text, strlen(text), 0);
    add_utf8(&step->content, content, strlen(content), 0);
    return true;
}

static bool read_step(struct step *step, const char *type, const json_t *json,
                      struct error *error) {
    if (!strcmp(type, "Replace"))
        return read_replacement(step, json, error);
    if (!strcmp(type, "Precompiled"))
        return read_precompiled(step, json_text(json, "precompiled_charsmap"), error);
    if (!strcmp(type, "Lowercase")) {
        step->run = lowercase;
    } else if (!strcmp(type, "Nmt")) {
        step->run = clean_for_translation;
    } else if (!strcmp(type, "StripAccents")) {
        *step = (struct step){strip_marks, {true}};
    } else if (!strcmp(type, "Strip")) {
        *step = (struct step){
            strip_spaces,
            {json_flag(json, "strip_left", true), json_flag(json, "strip_right", true)}};
    } else if (!strcmp(type, "Prepend")) {
        step->run = prepend;
        add_utf8(&step->content, json_text(json, "prepend"), strlen(json_text(json, "prepend")), 0);
    }
    return step->run || fail(error, "ginc lacks the normalizer '%s'", type);
}

bool add_normalizer(step_list *steps, const json_t *json, struct error *error) {
    const char *type = json_text(json, "type");
    const json_t *sequence = json_object_get(json, "normalizers");
    if (!json || json_is_null(json) || sequence) {
        for (size_t i = 0; i < json_array_size(sequence); i++)
            if (!add_normalizer(steps, json_array_get(sequence, i), error))
                return false;
    } else if (!strcmp(type, "BertNormalizer")) {
        add_bert_steps(steps, json);
    } else if (!strcmp(type, "NFD") || !strcmp(type, "NFKD") || !strcmp(type, "NFC") ||
               !strcmp(type, "NFKC")) {
        APPEND(*steps, (struct step){decompose, {strchr(type, 'K')}});
        if (strchr(type, 'C'))
            APPEND(*steps, (struct step){compose});
    } else {
        APPEND(*steps, (struct step){0});
        return read_step(&steps->items[steps->count - 1], type, json, error);
    }
    return true;
}
