/* Each line of standard input is [texts, references] in JSON. Prints their BLEU and ROUGE. */
#include "tasks/text_scores.h"

#include <jansson.h>

int main(void) {
    for (json_t *corpus; (corpus = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL));
         json_decref(corpus)) {
        const json_t *texts = json_array_get(corpus, 0), *references = json_array_get(corpus, 1);
        struct bleu_counts counts = {0}, intl = {.is_intl = true};
        struct rouge_scores sums = {0};
        for (size_t i = 0; i < json_array_size(texts); i++) {
            const char *text = json_string_value(json_array_get(texts, i));
            const char *reference = json_string_value(json_array_get(references, i));
            count_for_bleu(&counts, text, reference);
            count_for_bleu(&intl, text, reference);
            add_rouge(&sums, text, reference);
        }
        double percent = 100 / (double)json_array_size(texts);
        printf("{\"intl\": %.17g, ", corpus_bleu(&intl));
        printf("\"bleu\": %.17g, \"rouge1\": %.17g, \"rouge2\": %.17g, \"rougeL\": %.17g}\n",
               corpus_bleu(&counts), sums.unigrams * percent, sums.bigrams * percent,
               sums.subsequence * percent);
    }
}
