/* heads.h: what the files of heads share. */
#pragma once
#include "experiment/experiment.h"

/* Sets config.json's class, which is the family's with this ending. */
void name_class(const struct experiment *experiment, const char *suffix, json_t *config);
void describe_class(const struct experiment *experiment, json_t *config);
/* A dense layer, whose result is the output "logits". */
struct node *give_logits(struct context context, const char *module, struct dense_spec spec,
                         struct node *x);
