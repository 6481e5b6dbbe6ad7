#include "cli/csv.h"

#include <stdio.h>
#include <string.h>

static size_t skip_digits(const char **text) {
    size_t count = strspn(*text, "0123456789");
    *text += count;
    return count;
}

/* Such as -1 or +2.5e-3, which should stay numbers. */
static bool is_number(const char *text, size_t length) {
    const char *at = text + (*text == '-' || *text == '+');
    size_t digits = skip_digits(&at);
    if (*at == '.') {
        at++;
        digits += skip_digits(&at);
    }
    if (digits && (*at == 'e' || *at == 'E')) {
        at += 1 + (at[1] == '-' || at[1] == '+');
        digits = skip_digits(&at);
    }
    return digits && at == text + length;
}

static bool may_be_formula(const char *text, size_t length) {
    static const char *const signs[] = {"=", "+", "-", "@", "\uFF1D", "\uFF0B", "\uFF0D", "\uFF20"};
    size_t spaces = 0;
    while (spaces < length && strchr(" \t\r\n", text[spaces])) /* some spreadsheets trim them */
        spaces++;
    for (size_t i = 0; spaces < length && i < sizeof signs / sizeof signs[0]; i++)
        if (!strncmp(text + spaces, signs[i], strlen(signs[i])))
            return !is_number(text + spaces, length - spaces);
    return false;
}

void csv_add_cell(struct csv_writer *writer, const char *text, size_t length) {
    if (!writer->has_begun) /* without a byte-order mark, Excel does not read UTF-8 */
        fputs("\uFEFF", stdout);
    writer->has_begun = true;
    if (writer->cells++)
        putchar(',');
    writer->is_blank = writer->cells == 1 && length == 0;
    /* Semicolons and tabs part cells too, in LibreOffice's default settings. */
    bool is_quoted = strcspn(text, ",\"\r\n;\t") < length;
    fputs(is_quoted ? "\"" : "", stdout);
    fputs(may_be_formula(text, length) ? "'" : "", stdout);
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '"')
            putchar('"');
        putchar(text[i]);
    }
    fputs(is_quoted ? "\"" : "", stdout);
}

void csv_end_row(struct csv_writer *writer) {
    fputs(writer->is_blank ? "\"\"\r\n" : "\r\n", stdout); /* readers skip an empty line */
    writer->cells = 0;
}
