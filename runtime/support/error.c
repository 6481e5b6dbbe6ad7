#include "support/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

__attribute__((format(printf, 2, 0))) static void format_clean(struct error *error,
                                                               const char *format, va_list args) {
    struct error raw; /* an argument may be the old message */
    vsnprintf(raw.text, sizeof raw.text, format, args);
    for (char *at = raw.text; *at;) {
        utf8proc_int32_t c;
        utf8proc_ssize_t size = utf8proc_iterate((utf8proc_uint8_t *)at, -1, &c);
        if (size <= 0 || utf8proc_category(c) == UTF8PROC_CATEGORY_CC)
            *at++ = '?';
        else
            at += size;
    }
    *error = raw;
}

bool fail(struct error *error, const char *format, ...) {
    va_list args;
    va_start(args, format);
    format_clean(error, format, args);
    va_end(args);
    return false;
}

bool fail_errno(struct error *error, const char *verb, const char *path) {
    return fail(error, "cannot %s '%s': %s", verb, path, strerror(errno));
}

static bool is_silent;

void silence_messages(void) {
    is_silent = true;
}

void say(const char *format, ...) {
    if (is_silent)
        return;
    struct error line;
    va_list args;
    va_start(args, format);
    format_clean(&line, format, args);
    va_end(args);
    fprintf(stderr, "%s\n", line.text);
}
