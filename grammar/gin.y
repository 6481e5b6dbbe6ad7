/* The grammar of gin. The actions only collect; compiler/syntax/parse.c builds the statements.
 * After an error, parsing resumes on the next line. */

%require "3.6"
%define api.pure full
%define api.prefix {gin}
%define api.token.prefix {TOKEN_}
%define api.value.type union
%define api.location.type {struct span}
%define parse.error custom
%define parse.lac full
%locations
%param {void *scanner}
%parse-param {struct parser *parser} {struct span start}
%initial-action { @$ = start; }
%expect 0

%code requires {
#include "syntax/parser.h"

typedef LIST(struct span) span_list;
}

%code provides {
int ginlex(GINSTYPE *value, GINLTYPE *span, void *scanner);
}

%code {
#define YYLLOC_DEFAULT(whole, parts, count)                                                        \
    ((whole) = (count) ? span_join(YYRHSLOC(parts, 1), YYRHSLOC(parts, count)) : YYRHSLOC(parts, 0))
/* For actions that have reported their own error. */
#define REQUIRE(success)                                                                           \
    do {                                                                                           \
        if (!(success)) {                                                                          \
            parser->has_failed = true;                                                             \
            YYERROR;                                                                               \
        }                                                                                          \
    } while (0)

static void ginerror(const struct span *span, void *scanner, struct parser *parser,
                     struct span start, const char *message) {
    (void)scanner, (void)start;
    diag_error(parser->diag, *span, "%s", message);
}

static struct value *container(struct parser *parser, enum value_kind kind, value_list items,
                               struct span span) {
    return value_container(parser->arena, kind, items.items, items.count, span);
}

static bool bare_name_error(struct parser *parser, struct span span) {
    const char *name = span_text(parser, span), *hint;
    if (equal(name, "true") || equal(name, "false") || equal(name, "none") || equal(name, "null"))
        hint = "gin spells these True, False and None";
    else
        hint = arena_printf(parser->arena, "write '%s' for text, @%s() for a configurable or %%%s "
                            "for a macro", name, name, name);
    return diag_error_hint(parser->diag, span, hint, "a bare name is not a value");
}
}

%token START_FILE START_VALUE
%token NEWLINE "the end of the line" INDENT "an indented line" DEDENT "the end of the block"
%token NAME "a name" NUMBER "a number" STRING "a string"
%token IMPORT "'import'" FROM "'from'" AS "'as'" INCLUDE "'include'"
%token TRUE "True" FALSE "False" NONE "None"

%type <struct value *> value text
%type <value_list> items some_items pairs some_pairs
%type <span_list> strings
%type <struct span> alias

%%

start
    : START_FILE statements
    | START_VALUE value NEWLINE          { parser->value = $value; }
    ;

statements
    : %empty
    | statements statement
    | statements error NEWLINE           { yyerrok; }
    | statements error NEWLINE INDENT skipped_lines DEDENT
    ;

skipped_lines
    : error NEWLINE
    | skipped_lines error NEWLINE
    ;

statement
    : simple_statement NEWLINE
    | header NEWLINE INDENT block DEDENT
    ;

simple_statement
    : name '=' value                     { REQUIRE(add_binding(parser, @name, $value)); }
    | IMPORT name alias                  { REQUIRE(add_import(parser, @$, @name, (struct span){0},
                                                              $alias)); }
    | FROM name IMPORT name alias        { REQUIRE(add_import(parser, @$, @2, @4, $alias)); }
    | INCLUDE text                       { REQUIRE(add_include(parser, @$, $text)); }
    ;

alias
    : %empty                             { $$ = (struct span){0}; }
    | AS name                            { $$ = @name; }
    ;

header
    : name ':'                           { REQUIRE(begin_block(parser, @name)); }
    ;

block
    : block_line
    | block block_line
    ;

block_line
    : block_binding NEWLINE
    | error NEWLINE                      { yyerrok; }
    ;

block_binding
    : name '=' value                     { REQUIRE(add_block_binding(parser, @name, $value)); }
    ;

/* No word is reserved. */
name: NAME | IMPORT | FROM | AS | INCLUDE | TRUE | FALSE | NONE;

value
    : NUMBER                             { REQUIRE($$ = literal_number(parser, @1, false, @$)); }
    | '-' NUMBER                         { REQUIRE($$ = literal_number(parser, @2, true, @$)); }
    | text
    | TRUE                               { $$ = value_bool(parser->arena, true, @$); }
    | FALSE                              { $$ = value_bool(parser->arena, false, @$); }
    | NONE                               { $$ = value_new(parser->arena, VALUE_NONE, @$); }
    | '@' name                           { $$ = make_reference(parser, @$, @name, false); }
    | '@' name '(' ')'                   { $$ = make_reference(parser, @$, @name, true); }
    | '%' name                           { $$ = make_macro(parser, @$, @name); }
    | '[' items ']'                      { $$ = container(parser, VALUE_LIST, $items, @$); }
    | '(' ')'                            { $$ = container(parser, VALUE_TUPLE, (value_list){0}, @$); }
    | '(' some_items ',' ')'             { $$ = container(parser, VALUE_TUPLE, $2, @$); }
    | '(' some_items ')'                 { $$ = $2.count == 1 ? $2.items[0]
                                                : container(parser, VALUE_TUPLE, $2, @$); }
    | '{' pairs '}'                      { REQUIRE($$ = value_dict(parser->diag, $pairs.items,
                                                                   $pairs.count, @$)); }
    /* The usual mistakes, each with its own message. */
    | NAME                               { $$ = NULL; REQUIRE(bare_name_error(parser, @1)); }
    | '-' sigil                          { $$ = NULL; REQUIRE(diag_error_hint(parser->diag, @1,
                                               "use product_fn with -1",
                                               "only a number can be negated")); }
    | '@' name '(' argument_start        { $$ = NULL; REQUIRE(diag_error_hint(parser->diag, @4,
                                               "bind them on lines of their own: Name.parameter = value",
                                               "a call takes no arguments")); }
    ;

sigil: '@' | '%';
argument_start: NAME | NUMBER | STRING;

text
    : strings                            { REQUIRE($$ = literal_strings(parser, $1.items, $1.count)); }
    ;

strings
    : STRING                             { $$ = (span_list){0}; PUSH(parser->arena, $$, @1); }
    | strings STRING                     { $$ = $1; PUSH(parser->arena, $$, @2); }
    ;

items
    : %empty                             { $$ = (value_list){0}; }
    | some_items
    | some_items ','
    ;

some_items
    : value                              { $$ = (value_list){0}; PUSH(parser->arena, $$, $1); }
    | some_items ',' value               { $$ = $1; PUSH(parser->arena, $$, $3); }
    ;

pairs
    : %empty                             { $$ = (value_list){0}; }
    | some_pairs
    | some_pairs ','
    ;

some_pairs
    : value ':' value                    { $$ = (value_list){0}; PUSH(parser->arena, $$, $1);
                                           PUSH(parser->arena, $$, $3); }
    | some_pairs ',' value ':' value     { $$ = $1; PUSH(parser->arena, $$, $3);
                                           PUSH(parser->arena, $$, $5); }
    ;

%%

static bool is_among(yysymbol_kind_t symbol, const yysymbol_kind_t *symbols, int count) {
    for (int i = 0; i < count; i++)
        if (symbols[i] == symbol)
            return true;
    return false;
}

static const char *describe_expected(struct arena *arena, const yysymbol_kind_t *symbols,
                                     int count) {
    if (is_among(YYSYMBOL_NUMBER, symbols, count) && is_among(YYSYMBOL_NONE, symbols, count))
        return "a value";
    if (is_among(YYSYMBOL_NAME, symbols, count))
        return count > 4 ? "a name" : "')'";
    struct text text = {.arena = arena};
    for (int i = 0; i < count; i++)
        if (symbols[i] != YYSYMBOL_STRING || count == 1) /* a string may always be continued */
            text_printf(&text, "%s%s", text.length ? " or " : "", yysymbol_name(symbols[i]));
    return text_string(&text);
}

static int yyreport_syntax_error(const yypcontext_t *context, void *scanner, struct parser *parser,
                                 struct span start) {
    (void)scanner, (void)start;
    yysymbol_kind_t expected[YYNTOKENS];
    int count = yypcontext_expected_tokens(context, expected, YYNTOKENS);
    parser->has_failed = true;
    if (count > 0)
        diag_error(parser->diag, *yypcontext_location(context), "expected %s, found %s",
                   describe_expected(parser->arena, expected, count),
                   yysymbol_name(yypcontext_token(context)));
    return 0;
}
