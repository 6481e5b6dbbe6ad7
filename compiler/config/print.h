/* print.h: a config as text. The first two forms are gin's, and parse back. */
#pragma once

#include "config/evaluate.h"

/* gin's config_str(): every surviving binding. */
void print_config(struct text *out, const struct config *config, bool show_provenance);
/* gin's operative_config_str(): every argument of every call that `root` leads to. */
void print_operative(struct text *out, const struct evaluator *evaluator, const struct object *root,
                     bool show_provenance);
/* The evaluated arguments, with each configurable's name under "@". */
void print_object_json(struct text *out, const struct object *object);
/* One line for each argument that differs. Returns how many there are. */
size_t print_differences(struct text *out, const struct object *before, const struct object *after);
