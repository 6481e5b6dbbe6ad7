/* parse.h: turns gin text into statements. Nothing is imported, included or looked up here. */
#pragma once

#include "support/text.h"
#include "syntax/value.h"

enum statement_kind { STATEMENT_BINDING, STATEMENT_IMPORT, STATEMENT_INCLUDE };

struct statement {
    enum statement_kind kind;
    struct span span;     /* a binding's last name; otherwise the whole statement */
    struct span key_span; /* what stands left of `=`, or a block's header */
    union {
        struct { /* a macro's definition has its name as selector, and parameter "" */
            const char *scope, *selector, *parameter;
        };
        struct {
            const char *module, *alias; /* `from a import b` has module "a.b" */
            bool is_from;
        };
    };
    struct value *value; /* of a binding; an include's path */
};

typedef LIST(struct statement) statement_list;

/* Reads a file, checks its encoding and unifies its line ends. Null after an error, which points at
 * `included_from`. */
struct source *source_read(struct diag *diag, const char *path, struct span included_from);
struct source *source_from_text(struct diag *diag, const char *name, const char *text,
                                size_t length, struct span included_from);

/* Both start at byte `offset` of the source. */

/* Appends the statements that are well formed, and returns whether all were. */
bool parse_statements(struct diag *diag, const struct source *source, size_t offset,
                      statement_list *statements);
/* Null after an error. */
struct value *parse_value(struct diag *diag, const struct source *source, size_t offset);

void print_statements_json(struct text *out, const statement_list *statements);
