#include "tasks/text_scores.h"

#include "batch/examples.h"
#include "support/string_table.h"
#include "tasks/task.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

/* Prepares a text, so that white space parts its words. */
typedef void word_marker(byte_array *text);

/* Two texts' words, as numbers that are equal for equal words. */
struct word_pair {
    id_list own, reference;
};

/* The characters at which Python's str.split cuts. */
static bool is_space(int32_t code) {
    return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ') || code == 0x85 ||
           (utf8proc_category(code) >= UTF8PROC_CATEGORY_ZS &&
            utf8proc_category(code) <= UTF8PROC_CATEGORY_ZP);
}

static int32_t take_character(const char **text) {
    int32_t code;
    utf8proc_ssize_t bytes = utf8proc_iterate((const utf8proc_uint8_t *)*text, -1, &code);
    *text += bytes > 0 ? bytes : 1;
    return bytes > 0 ? code : 0xFFFD;
}

static void list_words(struct string_table *known, int32_t *count, const char *text,
                       id_list *words) {
    for (const char *start = text; *start;) {
        const char *end = text;
        if (*text && !is_space(take_character(&text)))
            continue;
        size_t length = (size_t)(end - start);
        if (length && string_table_get(known, start, length) < 0)
            string_table_set(known, start, length, (*count)++);
        if (length)
            APPEND(*words, string_table_get(known, start, length));
        start = text;
    }
}

static struct word_pair split_pair(const char *text, const char *reference, word_marker *mark) {
    struct word_pair pair = {0};
    struct string_table known = {0};
    byte_array marked[2] = {0};
    int32_t count = 0;
    for (size_t i = 0; i < 2; i++) {
        append_bytes(&marked[i], i ? reference : text, strlen(i ? reference : text));
        if (mark)
            mark(&marked[i]);
        list_words(&known, &count, marked[i].items, i ? &pair.reference : &pair.own);
    }
    string_table_free(&known);
    free(marked[0].items);
    free(marked[1].items);
    return pair;
}

static void free_pair(struct word_pair *pair) {
    free(pair->own.items);
    free(pair->reference.items);
}

static size_t count_grams(const id_list *words, size_t n) {
    return words->count >= n ? words->count - n + 1 : 0;
}

/* Each of the reference's n-grams matches at most once. */
static size_t count_matches(const struct word_pair *pair, size_t n) {
    struct string_table spare = {0}; /* each one's count, less one */
    size_t bytes = n * sizeof(int32_t), matches = 0;
    for (size_t i = 0; i < count_grams(&pair->reference, n); i++) {
        const char *gram = (const char *)(pair->reference.items + i);
        string_table_set(&spare, gram, bytes, string_table_get(&spare, gram, bytes) + 1);
    }
    for (size_t i = 0; i < count_grams(&pair->own, n); i++) {
        const char *gram = (const char *)(pair->own.items + i);
        int32_t left = string_table_get(&spare, gram, bytes);
        matches += left >= 0;
        if (left >= 0)
            string_table_set(&spare, gram, bytes, left - 1);
    }
    string_table_free(&spare);
    return matches;
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* mteval-v13a's four passes. Each but the first looks at two characters, and uses both up. */
enum pass { SYMBOLS, STOP_AFTER_NON_DIGIT, STOP_BEFORE_NON_DIGIT, DASH_AFTER_DIGIT, PASSES };

static void space_out(byte_array *text, enum pass pass) {
    byte_array out = {0};
    for (const char *at = text->items; *at; at++) {
        bool is_pair =
            at[1] && (pass == STOP_AFTER_NON_DIGIT ? !is_digit(*at) && strchr(".,", at[1])
                      : pass == STOP_BEFORE_NON_DIGIT
                          ? strchr(".,", *at) && !is_digit(at[1])
                          : pass == DASH_AFTER_DIGIT && is_digit(*at) && at[1] == '-');
        if (pass == SYMBOLS && strchr("!\"#$%&()*+/:;<=>?@[\\]^_`{|}~", *at))
            append_bytes(&out, (char[]){' ', *at, ' '}, 3);
        else if (!is_pair)
            append_bytes(&out, at, 1);
        else if (pass == STOP_BEFORE_NON_DIGIT)
            append_bytes(&out, (char[]){' ', at[0], ' ', at[1]}, 4);
        else
            append_bytes(&out, (char[]){at[0], ' ', at[1], ' '}, 4);
        at += is_pair;
    }
    free(text->items);
    *text = out;
}

static void trim_end(byte_array *text) {
    const char *end = text->items;
    for (const char *rest = end; *rest;)
        if (!is_space(take_character(&rest)))
            end = rest;
    text->count = (size_t)(end - text->items);
    text->items[text->count] = '\0';
}

static void mark_13a(byte_array *text) {
    static const char *const changes[][2] = {{"<skipped>", ""}, {"-\n", ""},   {"&quot;", "\""},
                                             {"&amp;", "&"},    {"&lt;", "<"}, {"&gt;", ">"}};
    trim_end(text);
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++)
        shorten_each(text, changes[i][0], changes[i][1]);
    append_bytes(text, "  ", 2);
    memmove(text->items + 1, text->items, text->count - 2);
    text->items[0] = ' ';
    for (enum pass pass = 0; pass < PASSES; pass++)
        space_out(text, pass);
}

/* The first letter of its Unicode category. */
static char kind_of(int32_t code) {
    return utf8proc_category_string(code)[0];
}

/* mteval-v14's passes are 13a's first three, for any symbol and any punctuation. */
static void space_out_intl(byte_array *text, enum pass pass) {
    byte_array out = {0};
    append_bytes(&out, "", 0);
    for (const char *at = text->items; *at;) {
        const char *second = at;
        char own = kind_of(take_character(&second));
        const char *end = second;
        char next = *second ? kind_of(take_character(&end)) : 'N';
        bool is_pair = pass == STOP_AFTER_NON_DIGIT
                           ? own != 'N' && next == 'P'
                           : pass == STOP_BEFORE_NON_DIGIT && own == 'P' && next != 'N';
        bool is_symbol = pass == SYMBOLS && own == 'S';
        append_bytes(&out, " ", is_symbol || (is_pair && pass == STOP_BEFORE_NON_DIGIT));
        append_bytes(&out, at, (size_t)(second - at));
        append_bytes(&out, " ", is_symbol || is_pair);
        append_bytes(&out, second, is_pair ? (size_t)(end - second) : 0);
        append_bytes(&out, " ", is_pair && pass == STOP_AFTER_NON_DIGIT);
        at = is_pair ? end : second;
    }
    free(text->items);
    *text = out;
}

static void mark_intl(byte_array *text) {
    trim_end(text);
    space_out_intl(text, STOP_AFTER_NON_DIGIT);
    space_out_intl(text, STOP_BEFORE_NON_DIGIT);
    space_out_intl(text, SYMBOLS);
}

void count_for_bleu(struct bleu_counts *counts, const char *text, const char *reference) {
    struct word_pair pair = split_pair(text, reference, counts->is_intl ? mark_intl : mark_13a);
    counts->words += pair.own.count;
    counts->reference_words += pair.reference.count;
    for (size_t n = 1; n <= BLEU_ORDERS; n++) {
        counts->matches[n - 1] += count_matches(&pair, n);
        counts->totals[n - 1] += count_grams(&pair.own, n);
    }
    free_pair(&pair);
}

/* The first length with no match counts as half of one, the second as a quarter, and so on. */
double corpus_bleu(const struct bleu_counts *counts) {
    if (counts->matches[0] == 0 || counts->totals[BLEU_ORDERS - 1] == 0)
        return 0;
    double product = 1, stand_in = 1;
    for (size_t i = 0; i < BLEU_ORDERS; i++)
        product *= (counts->matches[i] ? (double)counts->matches[i] : (stand_in /= 2)) /
                   (double)counts->totals[i];
    double shortfall = fmin(1 - (double)counts->reference_words / (double)counts->words, 0);
    return 100 * exp(shortfall) * sqrt(sqrt(product));
}

static void mark_plain_words(byte_array *text) {
    const int32_t dotted_capital_i = 0x130; /* Python lowers it to an i and a combining dot */
    char *to = text->items;
    for (const char *from = to; *from;) {
        int32_t code = take_character(&from), lower = utf8proc_tolower(code);
        bool is_kept = (lower >= 'a' && lower <= 'z') || (lower >= '0' && lower <= '9');
        *to++ = (char)(is_kept ? lower : ' ');
        if (code == dotted_capital_i)
            *to++ = ' ';
    }
    *to = '\0';
    text->count = (size_t)(to - text->items);
}

static size_t longest_common_subsequence(const struct word_pair *pair) {
    size_t *lengths =
        allocate(pair->reference.count + 1, sizeof *lengths); /* one row of the table */
    for (size_t i = 0; i < pair->own.count; i++) {
        for (size_t j = 0, diagonal = 0; j < pair->reference.count; j++) {
            size_t above = lengths[j + 1], best = above > lengths[j] ? above : lengths[j];
            lengths[j + 1] = pair->own.items[i] == pair->reference.items[j] ? diagonal + 1 : best;
            diagonal = above;
        }
    }
    size_t length = lengths[pair->reference.count];
    free(lengths);
    return length;
}

static double f_measure(const struct word_pair *pair, size_t n, size_t matches) {
    return f1_of((struct tally){.actual = (double)count_grams(&pair->reference, n),
                                .predicted = (double)count_grams(&pair->own, n),
                                .right = (double)matches});
}

void add_rouge(struct rouge_scores *sums, const char *text, const char *reference) {
    for (const char *rest = reference; *rest;) {
        int32_t code = take_character(&rest);
        bool is_letter = kind_of(code) == 'L';
        sums->letters += is_letter;
        sums->unseen_letters += is_letter && code > 'z';
    }
    struct word_pair pair = split_pair(text, reference, mark_plain_words);
    sums->unigrams += f_measure(&pair, 1, count_matches(&pair, 1));
    sums->bigrams += f_measure(&pair, 2, count_matches(&pair, 2));
    sums->subsequence += f_measure(&pair, 1, longest_common_subsequence(&pair));
    free_pair(&pair);
}

bool check_rouge_sees(const struct rouge_scores *sums) {
    bool sees = 2 * sums->unseen_letters <= sums->letters;
    if (!sees)
        say("warning: ROUGE is left out, since it reads only the letters a to z, and the targets "
            "have mostly others");
    return sees;
}

bool have_same_words(const char *text, const char *reference) {
    struct word_pair pair = split_pair(text, reference, NULL);
    bool is_same = pair.own.count == pair.reference.count;
    for (size_t i = 0; is_same && i < pair.own.count; i++)
        is_same = pair.own.items[i] == pair.reference.items[i];
    free_pair(&pair);
    return is_same;
}
