/* The tokens of gin, which are Python's. A token's only value is its span. The text is valid UTF-8
 * with LF line ends by the time it gets here; compiler/syntax/layout.c has the rules for lines. */

%option reentrant bison-bridge bison-locations prefix="gin" extra-type="struct parser *"
%option noyywrap noinput nounput nodefault never-interactive 8bit warn

%top{
#include "gin.tab.h"
#include "syntax/parser.h"

#include <string.h>

#define YYSTYPE GINSTYPE
#define YYLTYPE GINLTYPE
#define YY_DECL static int scan(YYSTYPE *yylval_param, YYLTYPE *yylloc_param, yyscan_t yyscanner)
/* flex rescans a token on each refill, so small refills would make a long string quadratic. */
#define YY_READ_BUF_SIZE (1 << 25)
}

%{
static size_t feed(struct parser *parser, char *buffer, size_t room) {
    size_t left = parser->source->length - parser->fed, count = left < room ? left : room;
    memcpy(buffer, parser->source->text + parser->fed, count);
    parser->fed += count;
    return count;
}

#define YY_INPUT(buffer, result, room) (result) = (int)feed(yyextra, buffer, (size_t)(room))
#define YY_USER_ACTION                                                                             \
    *yylloc = (struct span){.source = yyextra->source, .begin = yyextra->offset, \
                            .end = yyextra->offset + (uint32_t)yyleng}; \
    yyextra->offset = yylloc->end;
#define FAIL(hint, ...)                                                                            \
    return diag_error_hint(yyextra->diag, *yylloc, hint, __VA_ARGS__), TOKEN_GINerror
#define RETURN_IF_TOKEN(expression)                                                                \
    do {                                                                                           \
        int token = (expression);                                                                  \
        if (token)                                                                                 \
            return token;                                                                          \
    } while (0)
%}

%x IN_LINE

space     [ \t\f]
comment   #[^\n]*
name      [A-Za-z_][A-Za-z0-9_\x80-\xff]*
digits    [0-9](_?[0-9])*
integer   [1-9](_?[0-9])*|0(_?0)*|0[xX](_?[0-9a-fA-F])+|0[oO](_?[0-7])+|0[bB](_?[01])+
exponent  [eE][+-]?{digits}
float     ({digits}\.{digits}?|\.{digits}){exponent}?|{digits}{exponent}
prefix    (?i:r|u|b|rb|br)?
escape    \\(.|\n)
single    '([^'\\\n]|{escape})*'|\"([^"\\\n]|{escape})*\"
triple    '''('{0,2}([^'\\]|{escape}))*'''|\"\"\"(\"{0,2}([^"\\]|{escape}))*\"\"\"

%%

 /* Between statements, blank lines and comments have no indentation. */
{space}+|{comment}|\n       ;
.                           {
                                yyextra->offset = yylloc->begin;
                                yyless(0);
                                BEGIN(IN_LINE);
                                RETURN_IF_TOKEN(layout_line_start(yyextra, *yylloc));
                            }

<IN_LINE>{
{space}+|{comment}          ;
\\\n                        {
                                if (yyextra->offset == yyextra->source->length)
                                    FAIL(NULL, "the file ends after a '\\'");
                            }
\\                          FAIL(NULL, "a '\\' must be the last character of its line");
\n                          {
                                if (yyextra->brackets.count == 0)
                                    BEGIN(INITIAL);
                                RETURN_IF_TOKEN(layout_line_end(yyextra));
                            }

"import"                    return TOKEN_IMPORT;
"from"                      return TOKEN_FROM;
"as"                        return TOKEN_AS;
"include"                   return TOKEN_INCLUDE;
"True"                      return TOKEN_TRUE;
"False"                     return TOKEN_FALSE;
"None"                      return TOKEN_NONE;
{name}([./]{name})*         return check_name(yyextra, *yylloc) ? TOKEN_NAME : TOKEN_GINerror;

{integer}|{float}           return TOKEN_NUMBER;
({digits}|{float})[jJ]      FAIL(NULL, "imaginary numbers are not supported");
[0-9][0-9A-Za-z_.]*         FAIL(NULL, "'%.40s' is not a number", yytext);

{prefix}({triple}|{single}) return TOKEN_STRING;
{prefix}('''|\"\"\"|['"])   FAIL(NULL, "this string is never closed");

[(\[{]                      return layout_open_bracket(yyextra, *yylloc);
[)\]}]                      return layout_close_bracket(yyextra, *yylloc);
[=:,@%-]                    return yytext[0];
[+*/]                       {
                                FAIL("gin has no operators: see sum_fn, or quote a path",
                                     "unexpected '%s'", yytext);
                            }
\xe2\x80[\x98\x99\x9c\x9d]  FAIL("use a straight quote: ' or \"", "unexpected curly quote");
[\x21-\x7e]                 FAIL(NULL, "unexpected '%s'", yytext);
[\xc0-\xff][\x80-\xbf]*|.   {
                                const char *at = yytext;
                                FAIL(NULL, "unexpected character U+%04X", next_code_point(&at));
                            }
}

<*><<EOF>>                  {
                                uint32_t end = yyextra->offset;
                                end -= end && yyextra->source->text[end - 1] == '\n';
                                *yylloc = (struct span){yyextra->source, .begin = end, .end = end};
                                return layout_file_end(yyextra);
                            }

%%

int ginlex(GINSTYPE *value, GINLTYPE *span, void *scanner) {
    struct parser *parser = ginget_extra(scanner);
    int token = parser->pending_token;
    parser->pending_token = 0;
    if (token)
        return token;
    token = diag_is_full(parser->diag) ? TOKEN_YYEOF : scan(value, span, scanner);
    parser->has_failed |= token == TOKEN_GINerror || diag_is_full(parser->diag);
    if (token)
        parser->previous_token = token;
    return token;
}

bool run_parser(struct parser *parser) {
    yyscan_t scanner;
    if (ginlex_init_extra(parser, &scanner))
        return diag_error(parser->diag, (struct span){0}, "out of memory");
    struct yyguts_t *yyg = scanner;
    if (parser->pending_token == TOKEN_START_VALUE)
        BEGIN(IN_LINE);
    struct span start = {.source = parser->source, .begin = parser->offset, .end = parser->offset};
    parser->has_failed |= ginparse(scanner, parser, start) != 0;
    ginlex_destroy(scanner);
    return !parser->has_failed;
}
