/* toolchain.h: runs the C compiler, directly and never through a shell, and writes ginc's outputs.
 * An output is replaced in one step, so a failure leaves the old one, and it may be running. */
#pragma once

#include "driver/options.h"

/* Checks --march, or chooses this machine's best. */
bool settle_march(struct diag *diag, struct command_line *line);
/* The folder that holds lib/ginc and include/ginc: ginc's own in a build tree, else the one above.
 * Null after an error. */
const char *find_prefix(struct diag *diag);
/* Lets the runtime find this installation's modules, here and in a program that ginc starts. */
void offer_modules(struct arena *arena);
/* Refuses a path that would replace one of the user's inputs. */
bool check_output_path(struct diag *diag, const char *path);
bool is_program(const char *path);
/* A null path, or "-", is standard output. */
bool write_text_output(struct diag *diag, const char *path, const char *text);
bool link_program(struct diag *diag, const struct command_line *line, const char *c_text,
                  const char *libraries, bool uses_cuda, const char *path);
