/* describe.h: the table of gin names, as help and as the reference page. */
#pragma once

#include "config/schema.h"

void print_name_list(struct text *out);
/* `name` is a configurable, or one of its parameters. False after an error. */
bool print_description(struct text *out, struct diag *diag, const char *name);
void print_reference_page(struct text *out);
