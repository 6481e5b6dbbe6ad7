#include "tasks/t5x_metrics.h"

#include "tasks/questions.h"

#include <string.h>

void add_t5x_scores(struct t5x_scores *scores, const char *text, const char *reference) {
    scores->texts++;
    scores->equal += !strcmp(text, reference);
    scores->bleu.is_intl = true;
    if (scores->wanted & GINC_BLEU)
        count_for_bleu(&scores->bleu, text, reference);
    if (scores->wanted & GINC_ROUGE)
        add_rouge(&scores->rouge, text, reference);
    if (scores->wanted & GINC_SQUAD) {
        struct text_list answers = {.first = reference, .count = 1, .bytes = strlen(reference) + 1};
        struct answer_scores own = score_answer(text, strlen(text), answers);
        scores->squad_exact += own.exact;
        scores->squad_f1 += own.f1;
    }
}

json_t *t5x_metrics(const struct t5x_scores *scores) {
    double percent = 100 / scores->texts;
    const struct {
        uint32_t bit;
        const char *name;
        double value;
    } all[] = {{GINC_ACCURACY, "accuracy", scores->equal * percent},
               {GINC_SEQUENCE_ACCURACY, "sequence_accuracy", scores->equal * percent},
               {GINC_BLEU, "bleu", corpus_bleu(&scores->bleu)},
               {GINC_SQUAD, "em", scores->squad_exact * percent},
               {GINC_SQUAD, "f1", scores->squad_f1 * percent},
               {GINC_ROUGE, "rouge1", scores->rouge.unigrams * percent},
               {GINC_ROUGE, "rouge2", scores->rouge.bigrams * percent},
               {GINC_ROUGE, "rougeL", scores->rouge.subsequence * percent}};
    uint32_t wanted = scores->wanted;
    if (wanted & GINC_ROUGE && !check_rouge_sees(&scores->rouge))
        wanted &= ~(uint32_t)GINC_ROUGE;
    json_t *metrics = json_object();
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        if (wanted & all[i].bit)
            json_object_set_new(metrics, all[i].name, json_real(all[i].value));
    return metrics;
}
