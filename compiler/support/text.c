#include "support/text.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void text_reserve(struct text *text, size_t count) {
    if (text->length + count < text->capacity)
        return;
    /* Pages that are never written cost nothing, but copies do. */
    text->capacity =
        (text->length < 1 << 14 || text->length > 1 << 22 ? 2 : 16) * text->length + count + 64;
    char *larger = arena_alloc(text->arena, text->capacity);
    text->data = memcpy(larger, text_string(text), text->length);
}

static char *extend(struct text *text, size_t count) {
    text_reserve(text, count);
    text->length += count;
    text->data[text->length] = '\0';
    return text->data + text->length - count;
}

void text_add_bytes(struct text *text, const char *bytes, size_t count) {
    memcpy(extend(text, count), bytes, count);
}

void text_add(struct text *text, const char *string) {
    text_add_bytes(text, string, strlen(string));
}

void text_repeat(struct text *text, char c, size_t count) {
    memset(extend(text, count), c, count);
}

void text_printf(struct text *text, const char *format, ...) {
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    char brief[256];
    size_t count = (size_t)vsnprintf(brief, sizeof brief, format, again);
    if (count < sizeof brief)
        text_add_bytes(text, brief, count);
    else
        vsnprintf(extend(text, count), count + 1, format, args);
    va_end(again);
    va_end(args);
}

void text_add_code_point(struct text *text, uint32_t code_point) {
    static const unsigned char lead[] = {0, 0xC0, 0xE0, 0xF0};
    int extra = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    char *bytes = extend(text, (size_t)extra + 1);
    for (int i = extra; i > 0; i--, code_point >>= 6)
        bytes[i] = (char)(0x80 | (code_point & 0x3F));
    bytes[0] = (char)(lead[extra] | code_point);
}

void text_add_json(struct text *text, const char *bytes, size_t count) {
    text_add(text, "\"");
    for (const char *end = bytes + count; bytes < end;) {
        uint32_t c = next_code_point(&bytes);
        if (c == '"' || c == '\\')
            text_printf(text, "\\%c", (char)c);
        else if (c < 0x20 || c == 0x7F || (c >= 0xD800 && c < 0xE000))
            text_printf(text, "\\u%04x", c);
        else
            text_add_code_point(text, c);
    }
    text_add(text, "\"");
}

void text_add_real(struct text *text, double real, bool is_single) {
    if (!isfinite(real)) {
        text_add(text, isnan(real) ? "nan" : real < 0 ? "-inf" : "inf");
        return;
    }
    char digits[32];
    int decimals = 0;
    for (;; decimals++) {
        snprintf(digits, sizeof digits, "%.*e", decimals, real);
        if (is_single ? strtof(digits, NULL) == (float)real : strtod(digits, NULL) == real)
            break;
    }
    int exponent = (int)strtol(strchr(digits, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16)
        text_add(text, digits);
    else
        text_printf(text, "%.*f", decimals > exponent ? decimals - exponent : 1,
                    strtod(digits, NULL));
}

const char *text_string(const struct text *text) {
    return text->data ? text->data : "";
}

uint32_t next_code_point(const char **cursor) {
    uint32_t c = (unsigned char)*(*cursor)++;
    int extra = (c >= 0xC0) + (c >= 0xE0) + (c >= 0xF0);
    if (extra)
        c &= 0x3Fu >> extra;
    for (; extra && (**cursor & 0xC0) == 0x80; extra--)
        c = c << 6 | (uint32_t)(*(*cursor)++ & 0x3F);
    return c;
}

size_t count_code_points(const char *bytes, size_t count) {
    size_t code_points = 0;
    for (size_t i = 0; i < count; i++)
        code_points += (bytes[i] & 0xC0) != 0x80;
    return code_points;
}

bool equal(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

bool starts_with(const char *string, const char *prefix) {
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool has_word(const char *words, const char *word) {
    for (size_t length; *(words += strspn(words, " ")); words += length)
        if ((length = strcspn(words, " ")) == strlen(word) && !strncmp(words, word, length))
            return true;
    return false;
}

bool ends_with(const char *string, const char *suffix) {
    size_t length = strlen(string), suffix_length = strlen(suffix);
    return length >= suffix_length && equal(string + length - suffix_length, suffix);
}

bool equal_loosely(const char *a, const char *b) {
    for (;; a++, b++) {
        a += strspn(a, "-_");
        b += strspn(b, "-_");
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return false;
        if (!*a)
            return true;
    }
}

void text_add_wrapped(struct text *out, const char *words, const char *next_line_prefix) {
    size_t line_start = out->length;
    while (line_start && out->data[line_start - 1] != '\n')
        line_start--;
    for (bool is_first = true; *words; is_first = false) {
        size_t length = strcspn(words, " ");
        if (starts_with(words + length, " = ")) /* an assignment stays in one piece */
            length += 3 + strcspn(words + length + 3, " ");
        if (!is_first && out->length - line_start + length + 1 > LINE_WIDTH) {
            line_start = out->length + 1;
            text_printf(out, "\n%s", next_line_prefix);
        } else if (!is_first) {
            text_add(out, " ");
        }
        text_add_bytes(out, words, length);
        words += length + (words[length] == ' ');
    }
}
