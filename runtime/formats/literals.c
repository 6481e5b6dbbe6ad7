/* Lists and dicts inside cells, as pandas, numpy, `datasets`, R and JSON write them to CSV. */
#include "formats/rows.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum { DEEPEST = 8 };

bool parse_decimal(const char *text, double *value) {
    char *end;
    double number = strtod(text, &end);
    if (value)
        *value = number;
    return end > text && !*end && !text[strspn(text, "0123456789+-.eE")];
}

static void skip_spaces(const char **at) {
    *at += strspn(*at, " \t\n");
}

static int32_t read_hex(const char **at, size_t digits) {
    char copy[9] = "";
    for (size_t i = 0; i < digits; i++)
        if (!isxdigit((unsigned char)(copy[i] = (*at)[i])))
            return -1;
    *at += digits;
    unsigned long code = strtoul(copy, NULL, 16);
    return code > 0x10FFFF ? -1 : (int32_t)code;
}

/* `at` follows the backslash. Returns -1 for an escape that neither language writes. */
static int32_t read_escape(const char **at) {
    static const char letters[] = "ntrbf\\'\"/", meanings[] = "\n\t\r\b\f\\'\"/";
    char c = **at;
    if (!c)
        return -1;
    ++*at;
    if (strchr(letters, c))
        return meanings[strchr(letters, c) - letters];
    int32_t code = c == 'x'   ? read_hex(at, 2)
                   : c == 'u' ? read_hex(at, 4)
                   : c == 'U' ? read_hex(at, 8)
                              : -1;
    if (code >= 0xD800 && code < 0xDC00 && !strncmp(*at, "\\u", 2)) {
        const char *after = *at + 2;
        int32_t low = read_hex(&after, 4);
        if (low >= 0xDC00 && low < 0xE000) {
            *at = after;
            return 0x10000 + (code - 0xD800) * 0x400 + (low - 0xDC00);
        }
    }
    return code == 0 || (code >= 0xD800 && code < 0xE000) ? 0xFFFD : code;
}

static json_t *parse_string(const char **at) {
    char quote = *(*at)++;
    byte_array text = {0};
    append_bytes(&text, "", 0);
    int32_t code = 0;
    while (code >= 0 && **at && **at != quote) {
        utf8proc_uint8_t bytes[4] = {(utf8proc_uint8_t) * (*at)++};
        size_t size = 1;
        if (bytes[0] == '\\' && (code = read_escape(at)) >= 0)
            size = (size_t)utf8proc_encode_char(code, bytes);
        append_bytes(&text, bytes, size);
    }
    json_t *string = code >= 0 && **at ? json_stringn(text.items, text.count) : NULL;
    *at += string != NULL;
    free(text.items);
    return string;
}

static json_t *parse_item(const char **at, int depth);

/* numpy parts items by spaces alone. */
static json_t *parse_container(const char **at, int depth) {
    char closer = **at == '[' ? ']' : **at == '(' ? ')' : '}';
    json_t *items = json_array(), *members = json_object();
    bool ok = true;
    for (++*at, skip_spaces(at); ok && **at != closer;) {
        json_t *item = parse_item(at, depth + 1);
        ok = item && **at && strchr(" \t\n,:])}", **at);
        skip_spaces(at);
        if (ok && closer == '}' && **at == ':') {
            ++*at;
            ok = json_object_set_new(members, json_string_value(item), parse_item(at, depth + 1)) ==
                 0;
        } else {
            json_array_append(items, item);
        }
        json_decref(item);
        skip_spaces(at);
        *at += **at == ',';
        skip_spaces(at);
    }
    ok &= !json_object_size(members) || !json_array_size(items);
    *at += ok;
    json_t *whole = ok ? json_incref(json_object_size(members) ? members : items) : NULL;
    json_decref(items);
    json_decref(members);
    return whole;
}

/* As in array([1, 2], dtype=int32) and np.str_('a'). `at` follows the bracket. */
static json_t *parse_wrapped(const char **at, int depth) {
    json_t *inner = parse_item(at, depth + 1);
    if (inner && **at == ',')
        *at += strcspn(*at, ")");
    if (inner && **at == ')') {
        ++*at;
        return inner;
    }
    json_decref(inner);
    return NULL;
}

static json_t *parse_item(const char **at, int depth) {
    skip_spaces(at);
    const char *start = *at;
    if (depth > DEEPEST || !*start)
        return NULL;
    if (strchr("[({", *start))
        return parse_container(at, depth);
    *at += *start == 'u' && start[1] && strchr("'\"", start[1]); /* Python 2's */
    if (strchr("'\"", **at))
        return parse_string(at);
    size_t length = strcspn(start, " \t\n,:[](){}'\"");
    *at += length;
    if (**at == '(' && (!strncmp(start, "np.", 3) || !strncmp(start, "array(", 6))) {
        ++*at;
        return parse_wrapped(at, depth);
    }
    char word[64] = "";
    memcpy(word, start, length < sizeof word ? length : 0);
    if (!strcmp(word, "None") || !strcmp(word, "null") || !strcasecmp(word, "nan"))
        return json_null();
    return parse_decimal(word, NULL) || !strcasecmp(word, "true") || !strcasecmp(word, "false")
               ? json_string(word)
               : NULL;
}

json_t *parse_literal(const char *text) {
    skip_spaces(&text);
    if (!strcmp(text, "set()") || !strcmp(text, "character(0)"))
        return json_array();
    text += !strncmp(text, "c(", 2); /* R's vectors are otherwise like tuples */
    if (!*text || !(strchr("[({", *text) || !strncmp(text, "array(", 6)))
        return NULL;
    bool is_round = *text == '(';
    const char *start = text;
    json_t *value = parse_item(&text, 0);
    skip_spaces(&text);
    /* A tuple has a comma, so "(1)" is text. */
    if (!*text && (json_is_array(value) || json_is_object(value)) &&
        !(is_round && json_array_size(value) && !strchr(start, ',')))
        return value;
    json_decref(value);
    return NULL;
}
