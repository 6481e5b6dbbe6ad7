/* input.h: a file or standard input, read a byte at a time, with line ends unified and counted. */
#pragma once

#include "support/error.h"
#include "support/memory.h"

enum { MAX_RECORD_BYTES = 64 << 20, END_OF_INPUT = -1 };

struct input {
    char *name;
    int descriptor;
    int read_errno; /* a failed read looks like the end, so check this there */
    bool has_ended, skips_line_feed;
    size_t line; /* of the next byte */
    size_t at, end;
    unsigned char buffer[1 << 16];
};

/* A null path, or "-", is standard input. A byte-order mark is skipped. */
struct input *input_open(const char *path, struct error *error);
void input_close(struct input *input);

/* CR, LF and CRLF all come as '\n'. */
int input_next(struct input *input);
int input_peek(struct input *input);
/* Whether reading on would wait for a person or another process. */
bool input_would_wait(struct input *input);
/* Fails if a read has, or if `record`, which began on `line`, is too long or is not UTF-8 text. */
bool input_check(const struct input *input, const char *record, size_t length, size_t line,
                 struct error *error);
