/* The parser's actions. The scanner hands over `scope/module.name` as one token, since no space may
 * stand inside it; here it is taken apart. */
#include "gin.tab.h"
#include "syntax/parser.h"

#include <string.h>
#include <utf8proc.h>

const char *span_text(struct parser *parser, struct span span) {
    return arena_copy(parser->arena, span.source->text + span.begin, span.end - span.begin);
}

static bool contains(struct span span, char c) {
    return span.source && memchr(span.source->text + span.begin, c, span.end - span.begin);
}

/* Cuts `*span` at its last `separator`: returns what stood before, and leaves what follows. */
static struct span cut_before_last(struct span *span, char separator) {
    struct span before = *span;
    while (before.end > before.begin && span->source->text[before.end - 1] != separator)
        before.end--;
    span->begin = before.end;
    before.end -= before.end > before.begin;
    return before;
}

static bool is_letter_or_digit(uint32_t c) {
    utf8proc_category_t category = utf8proc_category((utf8proc_int32_t)c);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO) ||
           category == UTF8PROC_CATEGORY_ND || category == UTF8PROC_CATEGORY_NL;
}

bool check_name(struct parser *parser, struct span path) {
    const char *text = path.source->text;
    for (const char *at = text + path.begin; at < text + path.end;) {
        uint32_t begin = (uint32_t)(at - text), c = next_code_point(&at);
        if (c >= 0x80 && !is_letter_or_digit(c))
            return diag_error(
                parser->diag,
                (struct span){.source = path.source, .begin = begin, .end = (uint32_t)(at - text)},
                "a name cannot hold the character U+%04X", c);
    }
    return true;
}

static bool check_plain_name(struct parser *parser, struct span name, const char *role) {
    return !(contains(name, '.') || contains(name, '/')) ||
           diag_error(parser->diag, name, "%s is one name, without '.' or '/'", role);
}

static bool check_scope(struct parser *parser, struct span scope) {
    return !contains(scope, '.') || diag_error(parser->diag, scope, "a scope cannot hold a '.'");
}

static void push_binding(struct parser *parser, struct span key, struct span scope,
                         struct span selector, struct span parameter, struct value *value) {
    struct statement binding = {
        .kind = STATEMENT_BINDING,
        .span = parameter.end > parameter.begin ? parameter : selector,
        .key_span = key,
        .scope = span_text(parser, scope),
        .selector = span_text(parser, selector),
        .parameter = span_text(parser, parameter),
        .value = value,
    };
    PUSH(parser->arena, *parser->statements, binding);
}

bool add_binding(struct parser *parser, struct span key, struct value *value) {
    struct span rest = key, scope = cut_before_last(&rest, '/');
    if (!check_scope(parser, scope))
        return false;
    struct span before = cut_before_last(&rest, '.');
    bool is_macro = before.end == before.begin;
    push_binding(parser, key, scope, is_macro ? rest : before, is_macro ? before : rest, value);
    return true;
}

bool begin_block(struct parser *parser, struct span header) {
    parser->block_header = header;
    return check_scope(parser, cut_before_last(&header, '/'));
}

bool add_block_binding(struct parser *parser, struct span name, struct value *value) {
    if (!check_plain_name(parser, name, "in a block, a parameter"))
        return false;
    struct span selector = parser->block_header, scope = cut_before_last(&selector, '/');
    push_binding(parser, parser->block_header, scope, selector, name, value);
    return true;
}

bool add_import(struct parser *parser, struct span whole, struct span module, struct span name,
                struct span alias) {
    if (contains(module, '/'))
        return diag_error(parser->diag, module, "a module has no scope");
    if (!check_plain_name(parser, name, "what 'from' imports") ||
        !check_plain_name(parser, alias, "an alias"))
        return false;
    struct statement import = {.kind = STATEMENT_IMPORT, .span = whole};
    import.module = span_text(parser, module);
    import.is_from = name.source;
    if (name.source)
        import.module =
            arena_printf(parser->arena, "%s.%s", import.module, span_text(parser, name));
    import.alias = alias.source ? span_text(parser, alias) : NULL;
    PUSH(parser->arena, *parser->statements, import);
    return true;
}

bool add_include(struct parser *parser, struct span whole, struct value *path) {
    if (path->kind != VALUE_STRING)
        return diag_error(parser->diag, path->span, "'include' takes a string, not bytes");
    struct statement include = {.kind = STATEMENT_INCLUDE, .span = whole, .value = path};
    PUSH(parser->arena, *parser->statements, include);
    return true;
}

struct value *make_reference(struct parser *parser, struct span whole, struct span target,
                             bool is_call) {
    struct span scope = cut_before_last(&target, '/');
    struct reference reference = {.scope = span_text(parser, scope),
                                  .selector = span_text(parser, target),
                                  .is_call = is_call,
                                  .target = NULL};
    return value_reference(parser->arena, reference, whole);
}

struct value *make_macro(struct parser *parser, struct span whole, struct span target) {
    return value_text(parser->arena, VALUE_MACRO, span_text(parser, target),
                      target.end - target.begin, whole);
}

static bool parse(struct parser *parser, size_t offset, int start_token) {
    parser->arena = parser->diag->arena;
    parser->start = parser->fed = offset;
    parser->offset = (uint32_t)offset;
    parser->pending_token = start_token;
    return run_parser(parser);
}

bool parse_statements(struct diag *diag, const struct source *source, size_t offset,
                      statement_list *statements) {
    struct parser parser = {.diag = diag, .source = source, .statements = statements};
    return parse(&parser, offset, TOKEN_START_FILE);
}

struct value *parse_value(struct diag *diag, const struct source *source, size_t offset) {
    struct parser parser = {.diag = diag, .source = source};
    return parse(&parser, offset, TOKEN_START_VALUE) ? parser.value : NULL;
}
