/* config.h: resolves statements into bindings. Files and flags are read in order, includes are
 * followed, selectors are looked up, and a later binding replaces an earlier one. Errors are
 * counted in `diag`, and reading goes on. Everything lives in the diag's arena. */
#pragma once

#include "config/schema.h"
#include "syntax/parse.h"

struct binding {
    const char *scope; /* for a macro, its name */
    const struct configurable *target;
    const struct param *param;
    struct value *value;
    struct span span;
    bool is_used;
};

struct config {
    struct diag *diag;
    configurable_table table;
    LIST(const char *) search_paths;
    bool skip_unknown;
    bool notes_unknown_modules; /* and fails only where one of their names is used */
    struct map *sources;        /* by path; two readings share them, since a pipe is read once */
    LIST(const char *) unknown; /* modules and selectors that the table lacks */

    LIST(const char *) files;        /* that have been read */
    LIST(struct binding *) bindings; /* in the order first bound */
    struct map bindings_by_key, scopes;
    bool is_incomplete; /* a file or a line could not be read */
    LIST(struct statement) imports;
    struct map module_by_name; /* how dynamic registration first reached a configurable */
    size_t steps;              /* counted against MAX_EVALUATION_STEPS */
};

struct config *config_create(struct diag *diag, configurable_table table);
void config_read_file(struct config *config, const char *path);
void config_read_source(struct config *config, const struct source *source);
/* `flag` is a whole command-line argument, and its binding starts at byte `offset`. */
void config_read_flag(struct config *config, const char *flag, size_t offset);
/* Checks every surviving binding, used or not. True if there has been no error at all. */
bool config_finalize(struct config *config);

void config_bind(struct config *config, struct binding binding);
/* Exactly this scope's binding, or null. */
struct binding *config_find(const struct config *config, const char *scope, size_t scope_length,
                            const struct configurable *target, const struct param *param);
struct binding *config_find_macro(const struct config *config, const char *name);
/* Such as "train/Dataset.path", or a macro's name. */
const char *binding_name(struct arena *arena, const char *scope, const struct configurable *target,
                         const struct param *param);
/* Counts work towards the limit; false, after an error, once that is passed. */
bool config_spend(struct config *config, size_t steps, struct span span);
