/* hub.h: a model's files from the Hugging Face hub, through the cache that huggingface_hub keeps. A
 * file is a blob, named by its hash, and a link to it in the folder of its commit. */
#pragma once

#include "support/diag.h"

struct hub_model {
    struct diag *diag;
    struct span span;
    const char *repository;
    const char *commit; /* set by hub_resolve */
    const char *folder; /* likewise: the commit's snapshot */
    bool is_offline;
};

enum fetch_result { FETCH_FAILED, FETCH_ABSENT, FETCH_FOUND };

bool is_hub_id(const char *text);
/* `revision` is a branch, a tag or a commit. A commit needs no network. */
bool hub_resolve(struct hub_model *model, const char *revision);
/* Puts the file in the snapshot, unless it is there. */
enum fetch_result hub_fetch(struct hub_model *model, const char *name);
/* Asks, but does not download. */
bool hub_has(struct hub_model *model, const char *name);
