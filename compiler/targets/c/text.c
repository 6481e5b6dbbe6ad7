#include "targets/c/text.h"

#include "support/embedded.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

void add_template(struct text *out, const char *template_name, const char *const *fields) {
    const char *rest = embedded_text(embedded_templates, template_name);
    size_t most = strlen(rest);
    for (const char *const *field = fields; *field; field += 2)
        most += strlen(field[1]);
    text_reserve(out, most);
    for (const char *mark; (mark = strstr(rest, "${"));) {
        text_add_bytes(out, rest, (size_t)(mark - rest));
        size_t length = strcspn(mark + 2, "}");
        const char *const *field = fields;
        while (*field && (strlen(*field) != length || memcmp(*field, mark + 2, length) != 0))
            field += 2;
        if (!*field) {
            fprintf(stderr, "ginc: internal error: nothing fills %.*s\n", (int)length + 3, mark);
            abort();
        }
        text_add(out, field[1]);
        rest = mark + length + 3;
    }
    text_add(out, rest);
}

/* The length of the character at `text` if it is one that an editor shows plainly; else 0. */
static size_t visible_length(const char *text) {
    utf8proc_int32_t c;
    utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &c);
    if (length <= 0)
        return 0;
    utf8proc_category_t category = utf8proc_category(c);
    return c == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS)
               ? (size_t)length
               : 0;
}

/* Adds one character of a string literal, and returns what follows it. */
static const char *add_escaped(struct text *out, const char *text) {
    size_t length = visible_length(text);
    bool could_end_trigraph = *text == '?' && out->length && out->data[out->length - 1] == '?';
    if (*text == '"' || *text == '\\' || could_end_trigraph)
        text_add_bytes(out, (char[]){'\\', *text}, 2);
    else if (*text == '\n')
        text_add(out, "\\n");
    else if (length)
        text_add_bytes(out, text, length);
    else
        text_printf(out, "\\%03o", (unsigned char)*text);
    return text + (length ? length : 1);
}

void add_c_string(struct text *out, const char *text) {
    text_add(out, text ? "\"" : "NULL");
    if (!text)
        return;
    while (*text)
        text = add_escaped(out, text);
    text_add(out, "\"");
}

const char *c_long_bytes(struct arena *arena, const char *bytes, size_t count) {
    struct text out = {.arena = arena};
    text_add(&out, "    \"");
    size_t line_start = 0;
    for (const char *at = bytes; count && at < bytes + count;) {
        bool ends_line = *at == '\n';
        at = add_escaped(&out, at);
        if (at < bytes + count && (ends_line || out.length - line_start > LINE_WIDTH - 5)) {
            line_start = out.length + 2;
            text_add(&out, "\"\n    \"");
        }
    }
    text_add(&out, "\"");
    return out.data;
}

void add_comment_text(struct text *out, const char *text, size_t length) {
    for (const char *end = text + length; text < end;) {
        size_t size = visible_length(text);
        char last = out->length ? out->data[out->length - 1] : ' ';
        /* A space keeps these from closing or opening a comment, or making a trigraph. */
        if ((last == '*' && *text == '/') || (last == '/' && *text == '*') ||
            (last == '?' && *text == '?'))
            text_add(out, " ");
        text_add_bytes(out, size ? text : " ", size ? size : 1);
        text += size ? size : 1;
    }
}

const char *wrapped_line(struct arena *arena, const char *line) {
    struct text out = {.arena = arena};
    size_t indent = strspn(line, " ");
    text_repeat(&out, ' ', indent);
    text_add_wrapped(&out, line + indent, "    ");
    return text_string(&out);
}

const char *place_text(struct arena *arena, struct span span) {
    if (!span.source)
        return NULL;
    return span.source->is_command_line
               ? "the command line"
               : arena_printf(arena, "%s:%zu", span.source->name, span_line(span));
}

struct namer namer_create(struct arena *arena, const struct namer *outer) {
    static const char reserved[] =
        "auto bool break case char const continue default do double else enum extern false float "
        "for goto if inline int long register restrict return short signed sizeof static struct "
        "switch true typedef union unsigned void volatile while as_bits as_float fabsf fmaf sqrtf "
        "main program no_tensor ";
    struct namer namer = {{.arena = arena}, outer};
    if (!outer)
        namer_reserve(&namer, reserved);
    return namer;
}

void namer_reserve(struct namer *namer, const char *words) {
    for (const char *word = words; *word; word += strcspn(word, " ") + 1)
        namer_take(namer, arena_copy(namer->taken.arena, word, strcspn(word, " ")));
}

bool is_name_taken(const struct namer *namer, const char *name) {
    return namer && (map_get(&namer->taken, name) || is_name_taken(namer->outer, name));
}

const char *namer_take(struct namer *namer, const char *wanted) {
    struct arena *arena = namer->taken.arena;
    char *stem = arena_printf(arena, "%s%s", isalpha((unsigned char)*wanted) ? "" : "t_", wanted);
    for (char *c = stem; *c; c++)
        *c = isalnum((unsigned char)*c) ? *c : '_';
    const char *name = stem;
    for (int number = 2; is_name_taken(namer, name); number++)
        name = arena_printf(arena, "%s_%d", stem, number);
    *map_slot(&namer->taken, name) = stem;
    return name;
}
