/* text_scores.h: how near a text is to its reference. Both are UTF-8. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

enum { BLEU_ORDERS = 4 };

/* Of a whole corpus. The arrays are by the n-grams' length, less one. */
struct bleu_counts {
    bool is_intl; /* it takes sacreBLEU's "intl" tokens, in place of 13a's */
    size_t words, reference_words;
    size_t matches[BLEU_ORDERS], totals[BLEU_ORDERS];
};

/* As sacreBLEU's defaults: its 13a tokens, case kept, and exponential smoothing. From 0 to 100. */
void count_for_bleu(struct bleu_counts *counts, const char *text, const char *reference);
double corpus_bleu(const struct bleu_counts *counts);

/* F-measures, from 0 to 1. */
struct rouge_scores {
    double unigrams, bigrams, subsequence;
    size_t letters, unseen_letters; /* of the references; it cannot see those beyond a to z */
};

/* As rouge-score's without its stemmer, so only the letters a to z and the digits make words. */
void add_rouge(struct rouge_scores *sums, const char *text, const char *reference);
/* False, after a warning, if the references have mostly other letters. */
bool check_rouge_sees(const struct rouge_scores *sums);

/* Whether they differ in nothing but white space around and between words. */
bool have_same_words(const char *text, const char *reference);
