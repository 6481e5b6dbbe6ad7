/* Python's rules for lines and indentation. Any statement may be indented, so the parser hears of
 * indentation only where it opens or closes a block. */
#include "gin.tab.h"
#include "support/config_limits.h"
#include "syntax/parser.h"

#include <string.h>

static size_t indentation_before(const struct parser *parser, struct span token) {
    const char *text = token.source->text;
    size_t start = token.source->line_starts.items[span_line(token) - 1], column = 0;
    for (size_t i = start > parser->start ? start : parser->start; i < token.begin; i++)
        column = text[i] == '\f' ? 0 : text[i] == '\t' ? column / 8 * 8 + 8 : column + 1;
    return column;
}

static size_t current_indentation(const struct parser *parser) {
    return parser->indents.count ? parser->indents.items[parser->indents.count - 1] : 0;
}

int layout_line_start(struct parser *parser, struct span first_token) {
    size_t column = indentation_before(parser, first_token);
    bool opens_block = parser->wants_indent;
    parser->wants_indent = false;
    if (column > current_indentation(parser)) {
        if (parser->block_level) {
            diag_error(parser->diag, first_token, "the lines of a block must be indented alike");
            return TOKEN_GINerror;
        }
        PUSH(parser->arena, parser->indents, column);
        parser->block_level = opens_block ? parser->indents.count : 0;
        return opens_block ? TOKEN_INDENT : 0;
    }
    size_t level = parser->indents.count;
    while (column < current_indentation(parser))
        parser->indents.count--;
    if (column != current_indentation(parser)) {
        parser->indents.count = level;
        diag_error(parser->diag, first_token, "this indentation matches no earlier line's");
        return TOKEN_GINerror;
    }
    if (parser->indents.count >= parser->block_level)
        return 0;
    parser->block_level = 0;
    return TOKEN_DEDENT;
}

int layout_line_end(struct parser *parser) {
    if (parser->brackets.count == 0) {
        parser->wants_indent = parser->previous_token == ':';
        return TOKEN_NEWLINE;
    }
    bool splits_name = parser->previous_token == '@' || parser->previous_token == '%';
    return splits_name ? TOKEN_NEWLINE : 0;
}

int layout_file_end(struct parser *parser) {
    if (parser->brackets.count) {
        struct span open = parser->brackets.items[parser->brackets.count - 1];
        parser->brackets.count = 0;
        diag_error(parser->diag, open, "this '%c' is never closed", open.source->text[open.begin]);
        return TOKEN_GINerror;
    }
    int previous = parser->previous_token;
    if (previous && previous != TOKEN_NEWLINE && previous != TOKEN_DEDENT)
        return TOKEN_NEWLINE;
    bool is_in_block = parser->block_level;
    parser->block_level = 0;
    return is_in_block ? TOKEN_DEDENT : 0;
}

int layout_open_bracket(struct parser *parser, struct span span) {
    PUSH(parser->arena, parser->brackets, span);
    if (parser->brackets.count != MAX_NESTING + 1)
        return span.source->text[span.begin];
    diag_error(parser->diag, span, "brackets nest deeper than the limit of %d levels", MAX_NESTING);
    return TOKEN_GINerror;
}

int layout_close_bracket(struct parser *parser, struct span span) {
    if (parser->brackets.count)
        parser->brackets.count--;
    return span.source->text[span.begin];
}
