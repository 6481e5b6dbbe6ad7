/* migrating.h: what to write in place of another trainer's flag. The answers are the rows of
 * docs/migrating.md, which the build copies into ginc, so the page and the hints cannot differ.
 * A row names its flags in backquotes in its first cell, outside any parentheses, and its system
 * is the heading above it. */
#pragma once

#include "driver/options.h"

/* One line for each row that names `option`, which is spelt as it was typed, without its value. */
string_list find_migration_rows(struct arena *arena, const char *option);
