/* The values of number and string tokens, whose form the scanner has already checked. */
#include "syntax/parser.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct value *literal_number(struct parser *parser, struct span digits, bool is_negative,
                             struct span whole) {
    char *text = arena_alloc(parser->arena, digits.end - digits.begin + 1), *end = text;
    for (uint32_t i = digits.begin; i < digits.end; i++)
        if (parser->source->text[i] != '_')
            *end++ = (char)tolower((unsigned char)parser->source->text[i]);
    int base = text[1] == 'x' ? 16 : text[1] == 'o' ? 8 : text[1] == 'b' ? 2 : 10;
    if (base == 10 && strpbrk(text, ".e")) {
        double real = strtod(text, NULL);
        return value_float(parser->arena, is_negative ? -real : real, whole);
    }
    errno = 0;
    uint64_t magnitude = strtoull(base == 10 ? text : text + 2, NULL, base);
    if (errno || magnitude > (uint64_t)INT64_MAX + is_negative) {
        diag_error(parser->diag, whole, "this integer does not fit in 64 bits");
        return NULL;
    }
    return value_int(parser->arena, (int64_t)(is_negative ? 0 - magnitude : magnitude), whole);
}

struct string_reader {
    struct parser *parser;
    const char *at, *end;
    bool is_bytes;
    struct text *out;
};

static bool escape_error(const struct string_reader *reader, const char *backslash,
                         const char *message) {
    const struct source *source = reader->parser->source;
    struct span span = {.source = source,
                        .begin = (uint32_t)(backslash - source->text),
                        .end = (uint32_t)(reader->at - source->text)};
    return diag_error_hint(reader->parser->diag, span,
                           "for a plain backslash, double it or write r'...'", "%s", message);
}

static void add_unit(const struct string_reader *reader, uint32_t unit) {
    if (reader->is_bytes)
        text_repeat(reader->out, (char)(unit & 0xFF), 1);
    else
        text_add_code_point(reader->out, unit);
}

static bool read_hex_escape(struct string_reader *reader, const char *backslash, int digits) {
    uint32_t unit = 0;
    for (int i = 0; i < digits; i++, reader->at++) {
        int c = reader->at < reader->end ? tolower((unsigned char)*reader->at) : 0;
        if (!isxdigit(c))
            return escape_error(reader, backslash, "this escape has too few hex digits");
        unit = unit * 16 + (uint32_t)(isdigit(c) ? c - '0' : c - 'a' + 10);
    }
    if (unit > 0x10FFFF)
        return escape_error(reader, backslash, "this escape is past the last Unicode character");
    add_unit(reader, unit);
    return true;
}

static bool is_octal(char c) {
    return c >= '0' && c <= '7';
}

static bool read_escape(struct string_reader *reader) {
    static const char letters[] = "abfnrtv\\'\"", meanings[] = "\a\b\f\n\r\t\v\\'\"";
    const char *backslash = reader->at;
    char c = backslash[1];
    const char *letter = strchr(letters, c);
    reader->at += 2;
    if (letter) {
        add_unit(reader, (uint32_t)meanings[letter - letters]);
    } else if (is_octal(c)) {
        uint32_t unit = (uint32_t)(c - '0');
        for (int i = 0; i < 2 && reader->at < reader->end && is_octal(*reader->at); i++)
            unit = unit * 8 + (uint32_t)(*reader->at++ - '0');
        add_unit(reader, unit);
    } else if (c == 'x' || (!reader->is_bytes && (c == 'u' || c == 'U'))) {
        return read_hex_escape(reader, backslash, c == 'x' ? 2 : c == 'u' ? 4 : 8);
    } else if (c == 'N' && !reader->is_bytes) {
        return escape_error(reader, backslash, "\\N{name} is not supported; write \\uXXXX");
    } else if (c != '\n') {
        add_unit(reader, '\\');
        reader->at--;
    }
    return true;
}

static bool has_prefix(const char *token, char letter) {
    for (; *token != '\'' && *token != '"'; token++)
        if (tolower((unsigned char)*token) == letter)
            return true;
    return false;
}

static bool read_piece(struct parser *parser, struct span piece, struct text *out) {
    const char *token = parser->source->text + piece.begin;
    const char *quote = strpbrk(token, "'\""), *end = parser->source->text + piece.end;
    size_t quotes = end - quote >= 6 && quote[1] == quote[0] && quote[2] == quote[0] ? 3 : 1;
    struct string_reader reader = {.parser = parser,
                                   .at = quote + quotes,
                                   .end = end - quotes,
                                   .is_bytes = has_prefix(token, 'b'),
                                   .out = out};
    bool is_raw = has_prefix(token, 'r');
    while (reader.at < reader.end) {
        if (reader.is_bytes && (*reader.at & 0x80))
            return diag_error(parser->diag, piece, "bytes may hold only ASCII characters");
        if (*reader.at != '\\' || is_raw)
            text_add_bytes(out, reader.at++, 1);
        else if (!read_escape(&reader))
            return false;
    }
    return true;
}

struct value *literal_strings(struct parser *parser, const struct span *pieces, size_t count) {
    struct text out = {.arena = parser->arena};
    bool is_bytes = has_prefix(parser->source->text + pieces[0].begin, 'b');
    for (size_t i = 0; i < count; i++) {
        if (has_prefix(parser->source->text + pieces[i].begin, 'b') != is_bytes) {
            diag_error(parser->diag, pieces[i], "cannot join bytes and a string");
            return NULL;
        }
        if (!read_piece(parser, pieces[i], &out))
            return NULL;
    }
    return value_text(parser->arena, is_bytes ? VALUE_BYTES : VALUE_STRING, text_string(&out),
                      out.length, span_join(pieces[0], pieces[count - 1]));
}
