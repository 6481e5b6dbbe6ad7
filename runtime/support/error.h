/* error.h: a function that can fail returns false or null, and leaves the reason here. */
#pragma once

#include <stdbool.h>

struct error {
    char text[1024];
};

/* Returns false. Control characters and broken UTF-8, which users' files may bring, are replaced.
 */
bool fail(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* "cannot VERB 'PATH': " and what errno says. */
bool fail_errno(struct error *error, const char *verb, const char *path);
/* Prints a line on standard error, cleaned in the same way. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* For a rank that would only repeat what rank 0 says. */
void silence_messages(void);
