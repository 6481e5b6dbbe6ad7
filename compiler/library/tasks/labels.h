/* labels.h: what the tasks with named classes share. */
#pragma once

#include "library/library.h"

struct label_set {
    struct map seen;
    LIST(const char *) labels;
};

/* Returns whether it was new. */
bool label_set_add(struct label_set *set, const char *label);
void label_set_add_all(struct label_set *set, const char *list, const char *separators);
/* Empty unless the pretrained model has a head of this kind. */
struct label_set head_labels(const struct experiment *experiment);
/* Chooses between the task's `labels`, the pretrained head's and those `found` in the data, and so
 * decides whether that head is kept. */
bool settle_labels(struct experiment *experiment, struct object *task, struct label_set found);
