/* t5x_metrics.h: a task's metrics under T5X's names. All run from 0 to 100. */
#pragma once
#include "tasks/text_scores.h"

#include <jansson.h>
#include <stdint.h>

struct t5x_scores {
    uint32_t wanted; /* a task's text_metrics */
    double texts, equal, squad_exact, squad_f1;
    struct bleu_counts bleu;
    struct rouge_scores rouge;
};

void add_t5x_scores(struct t5x_scores *scores, const char *text, const char *reference);
json_t *t5x_metrics(const struct t5x_scores *scores);
