/* evaluate.h: calls configurables as gin would, and checks each argument against its row. */
#pragma once

#include "config/object.h"

struct evaluator {
    struct config *config;
    struct map objects; /* by configurable and scope */
    struct object *current;
    int depth;
};

struct evaluator *evaluator_create(struct config *config);
/* Null after an error. `span` is the place that asks for the call. */
struct value *evaluate_call(struct evaluator *evaluator, const char *scope,
                            const struct configurable *configurable, struct span span);
/* Settles an argument as a call of something that has no required parameter. */
void infer_call(struct evaluator *evaluator, struct object *object, const char *name,
                const struct configurable *configurable);
/* A call that `owner` makes, though no binding asks for it. The operative config then shows it.
 * Null after an error. */
struct object *imply_call(struct evaluator *evaluator, struct object *owner, const char *scope,
                          const struct configurable *configurable);
/* The object that `written`, a macro or a call, led to when it was evaluated in `scope`. */
struct object *find_called(const struct evaluator *evaluator, const char *scope,
                           const struct value *written);
/* Tells of each binding that no call has used. One from the command line is an error, and one from
 * a file a warning. Without `is_strict`, they are a warning and a note. */
bool report_unused_bindings(const struct evaluator *evaluator, bool is_strict);

/* Decides whether command-line text is a string. Any other value is returned as it is. Null, after
 * an error, if an earlier use decided otherwise. */
struct value *settle_raw(struct diag *diag, struct value *value, bool as_string);
