#include "tasks/questions.h"
#include "tokenizers/pipeline.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

static bool is_alphanumeric(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO) ||
           (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO);
}

/* In lower case, without ASCII punctuation or articles, and with a space after each word. */
static char *normalize(const char *text, size_t length) {
    struct characters characters = {0};
    byte_array words = {0};
    add_utf8(&characters, text, length, 0);
    add_utf8(&characters, " ", 1, 0);
    append_bytes(&words, "", 0);
    size_t run = 0; /* where the letters at hand began */
    for (size_t i = 0; i < characters.count; i++) {
        int32_t code = utf8proc_tolower(characters.items[i].code);
        if (code < 0x80 && ispunct(code))
            continue;
        const char *last = words.items + run;
        bool ends_article = !is_alphanumeric(code) &&
                            (!strcmp(last, "a") || !strcmp(last, "an") || !strcmp(last, "the"));
        words.count = ends_article ? run : words.count;
        words.items[words.count] = '\0';
        if ((ends_article || is_whitespace(code)) && words.count &&
            words.items[words.count - 1] != ' ')
            append_code(&words, ' ');
        if (!is_whitespace(code))
            append_code(&words, code);
        run = is_alphanumeric(code) ? run : words.count;
    }
    free(characters.items);
    return words.items;
}

/* SQuAD's F1 over words. It overwrites each word of `wanted` that it matches, so none counts twice.
 */
static double word_f1(const char *predicted, char *wanted) {
    struct tally words = {0};
    for (const char *at = wanted; *at; at++)
        words.actual += *at == ' ';
    for (size_t length; *predicted; predicted += length, words.predicted++) {
        length = strcspn(predicted, " ") + 1;
        char *match = wanted;
        while (*match && strncmp(match, predicted, length) != 0)
            match += strcspn(match, " ") + 1;
        if (*match) {
            *match = '.';
            words.right++;
        }
    }
    return f1_of(words);
}

struct answer_scores score_answer(const char *predicted, size_t length, struct text_list answers) {
    char *own = normalize(predicted, length);
    struct answer_scores best = {0};
    bool has_answer = false;
    FOR_EACH_TEXT (answer, answers) {
        char *wanted = normalize(answer, strlen(answer));
        has_answer |= *wanted != '\0';
        best.exact = fmax(best.exact, *wanted && !strcmp(own, wanted));
        best.f1 = fmax(best.f1, word_f1(own, wanted));
        free(wanted);
    }
    if (!has_answer)
        best.exact = best.f1 = !*own;
    free(own);
    return best;
}
