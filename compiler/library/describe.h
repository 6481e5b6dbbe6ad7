/* describe.h: the table of gin names, as help and as the reference page. */
#pragma once

#include "config/schema.h"

void print_name_list(struct text *out);
/* `name` is a configurable, or one of its parameters. False after an error. */
/* The names of another dialect that ginc's own lacks. */
void print_dialect_list(struct text *out, const char *title, configurable_table table);
/* It looks among ginc's names first. */
bool print_description(struct text *out, struct diag *diag, configurable_table dialect,
                       const char *name);
void print_reference_page(struct text *out);
