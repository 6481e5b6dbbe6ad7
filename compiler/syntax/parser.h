/* parser.h: what the scanner (grammar/gin.l) and the parser (grammar/gin.y) share, and the C behind
 * their actions. A function that returns null or false has reported an error. */
#pragma once

#include "syntax/parse.h"

struct parser {
    struct diag *diag;
    struct arena *arena;
    const struct source *source;

    /* The scanner's state. */
    size_t start;       /* the first byte to parse */
    size_t fed;         /* bytes handed to flex */
    uint32_t offset;    /* of the next token */
    int pending_token;  /* returned before anything else is read */
    int previous_token; /* the last one returned */
    bool wants_indent;  /* the last line was a block's header */
    LIST(size_t) indents;
    size_t block_level; /* the count of `indents` inside the open block, or 0 */
    LIST(struct span) brackets;

    /* The parser's. */
    bool has_failed;
    struct span block_header;
    statement_list *statements;
    struct value *value;
};

/* layout.c: lines, indentation and brackets. Each returns a token, or 0 for "read on". */
int layout_line_start(struct parser *parser, struct span first_token);
int layout_line_end(struct parser *parser);
int layout_file_end(struct parser *parser);
int layout_open_bracket(struct parser *parser, struct span span);
int layout_close_bracket(struct parser *parser, struct span span);

/* literal.c */
struct value *literal_number(struct parser *parser, struct span digits, bool is_negative,
                             struct span whole);
/* Joins adjacent string tokens. */
struct value *literal_strings(struct parser *parser, const struct span *pieces, size_t count);

/* parse.c */
bool check_name(struct parser *parser, struct span path);
bool add_binding(struct parser *parser, struct span key, struct value *value);
bool begin_block(struct parser *parser, struct span header);
bool add_block_binding(struct parser *parser, struct span name, struct value *value);
/* `name` and `alias` have no source when absent. */
bool add_import(struct parser *parser, struct span whole, struct span module, struct span name,
                struct span alias);
bool add_include(struct parser *parser, struct span whole, struct value *path);
struct value *make_reference(struct parser *parser, struct span whole, struct span target,
                             bool is_call);
struct value *make_macro(struct parser *parser, struct span whole, struct span target);
const char *span_text(struct parser *parser, struct span span);

/* grammar/gin.l */
bool run_parser(struct parser *parser);
