#include "support/diag.h"

#include "support/text.h"

#include <string.h>
#include <utf8proc.h>

enum { MAX_ERRORS = 20, SHOWN_BYTES = 120, MAX_MESSAGE_BYTES = 2000, MAX_SHOWN_INCLUDES = 8 };

struct diag diag_create(struct arena *arena, FILE *out) {
    return (struct diag){.arena = arena, .out = out, .reported = {.arena = arena}};
}

struct source *source_create(struct arena *arena, const char *name, const char *text,
                             size_t length) {
    struct source *source = NEW(arena, struct source);
    *source = (struct source){.name = name, .text = text, .length = length};
    PUSH(arena, source->line_starts, 0);
    for (size_t i = 0; i < length; i++)
        if (text[i] == '\n')
            PUSH(arena, source->line_starts, (uint32_t)i + 1);
    return source;
}

size_t span_line(struct span span) {
    size_t low = 0, high = span.source->line_starts.count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (span.source->line_starts.items[middle] <= span.begin)
            low = middle;
        else
            high = middle;
    }
    return low + 1;
}

struct span span_join(struct span first, struct span last) {
    return (struct span){.source = first.source, .begin = first.begin, .end = last.end};
}

/* Users' text must not reach a terminal as control codes. Returns the columns taken. */
static size_t add_visible(struct text *out, const char *bytes, size_t count) {
    size_t columns = 0;
    for (size_t i = 0; i < count;) {
        utf8proc_int32_t c;
        utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)bytes + i,
                                                 (utf8proc_ssize_t)(count - i), &c);
        if (size > 0 && c == '\t')
            c = ' ';
        else if (size <= 0 || utf8proc_category(c) == UTF8PROC_CATEGORY_CC)
            c = 0xFFFD;
        text_add_code_point(out, (uint32_t)c);
        columns += (size_t)utf8proc_charwidth(c);
        i += size > 0 ? (size_t)size : 1;
    }
    return columns;
}

static void add_place(struct text *out, struct span span) {
    const struct source *source = span.source;
    size_t line = span_line(span), start = source->line_starts.items[line - 1];
    add_visible(out, source->name, strlen(source->name));
    text_printf(out, ":%zu:%zu", line,
                count_code_points(source->text + start, span.begin - start) + 1);
}

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static void add_excerpt(struct text *out, struct span span, const char *hint) {
    const char *text = span.source->text;
    size_t line = span_line(span), start = span.source->line_starts.items[line - 1];
    if (span.begin - start > SHOWN_BYTES)
        start = span.begin - SHOWN_BYTES / 2;
    size_t end = span.begin;
    while (end < span.source->length && end < span.begin + SHOWN_BYTES && text[end] != '\n')
        end++;
    size_t marked_end = smaller(span.end > span.begin ? span.end : span.begin, end);

    text_printf(out, "%5zu | ", line);
    size_t before = add_visible(out, text + start, span.begin - start);
    size_t marked = add_visible(out, text + span.begin, marked_end - span.begin);
    add_visible(out, text + marked_end, end - marked_end);
    text_add(out, "\n      | ");
    text_repeat(out, ' ', before);
    text_add(out, "^");
    text_repeat(out, '~', marked ? marked - 1 : 0);
    if (hint) {
        text_add(out, " ");
        add_visible(out, hint, smaller(strlen(hint), MAX_MESSAGE_BYTES));
    }
    text_add(out, "\n");
}

static void add_include_chain(struct text *out, struct span span) {
    for (int shown = 0; span.source && shown < MAX_SHOWN_INCLUDES; shown++) {
        text_add(out, "  included from ");
        add_place(out, span);
        text_add(out, "\n");
        span = span.source->included_from;
    }
    if (span.source)
        text_add(out, "  ...\n");
}

/* Returns whether the message was new. */
__attribute__((format(printf, 5, 0))) static bool report(struct diag *diag, const char *severity,
                                                         struct span span, const char *hint,
                                                         const char *format, va_list args) {
    if (diag_is_full(diag))
        return false;
    struct text out = {.arena = diag->arena};
    if (span.source)
        add_place(&out, span);
    else
        text_add(&out, "ginc");
    text_printf(&out, ": %s: ", severity);
    const char *message = arena_vprintf(diag->arena, format, args);
    add_visible(&out, message, smaller(strlen(message), MAX_MESSAGE_BYTES));
    if (hint && !span.source) {
        text_add(&out, "; ");
        add_visible(&out, hint, smaller(strlen(hint), MAX_MESSAGE_BYTES));
    }
    text_add(&out, "\n");
    if (span.source) {
        add_excerpt(&out, span, hint);
        add_include_chain(&out, span.source->included_from);
    }
    void **seen = map_slot(&diag->reported, out.data);
    if (*seen)
        return false;
    *seen = diag;
    if (diag->out)
        fputs(out.data, diag->out);
    return true;
}

static bool count_error(struct diag *diag, bool is_new) {
    diag->errors += is_new;
    if (is_new && diag_is_full(diag) && diag->out)
        fputs("ginc: too many errors; stopping here\n", diag->out);
    return false;
}

bool diag_is_full(const struct diag *diag) {
    return diag->errors >= MAX_ERRORS;
}

bool diag_error(struct diag *diag, struct span span, const char *format, ...) {
    va_list args;
    va_start(args, format);
    bool is_new = report(diag, "error", span, NULL, format, args);
    va_end(args);
    return count_error(diag, is_new);
}

bool diag_error_hint(struct diag *diag, struct span span, const char *hint, const char *format,
                     ...) {
    va_list args;
    va_start(args, format);
    bool is_new = report(diag, "error", span, hint, format, args);
    va_end(args);
    return count_error(diag, is_new);
}

void diag_warning(struct diag *diag, struct span span, const char *hint, const char *format, ...) {
    va_list args;
    va_start(args, format);
    report(diag, "warning", span, hint, format, args);
    va_end(args);
}

void diag_note(struct diag *diag, struct span span, const char *format, ...) {
    va_list args;
    va_start(args, format);
    report(diag, "note", span, NULL, format, args);
    va_end(args);
}
