/* generate.h: continues a prompt with a CausalLM, a token at a time. Each token runs the model over
 * the whole context again. */
#pragma once

#include "infer/session.h"

#include <stdio.h>

/* Writes the new text to `out` as it comes. `prompt` is UTF-8. */
bool generate_text(struct session *session, const struct sampling *sampling, const char *prompt,
                   size_t length, FILE *out);
