/* input.h: a file or standard input as UTF-8, read a byte at a time, with line ends unified and
 * counted. gzip is undone, and UTF-16 and Windows-1252 are converted. */
#pragma once

#include "support/error.h"
#include "support/memory.h"

enum { MAX_RECORD_BYTES = 64 << 20, END_OF_INPUT = -1, RAW_BYTES = 1 << 16 };

enum encoding { ASCII_SO_FAR, UTF_8, UTF_16LE, UTF_16BE, WINDOWS_1252 };

struct input {
    char *name;
    int descriptor;
    struct gzFile_s *gzip;
    const char *failure; /* a failed read looks like the end, so check this there */
    enum encoding encoding;
    bool is_guessed, has_ended, skips_line_feed;
    bool has_quoted_tsv, has_spaced_fields; /* habits of a table, for read_record */
    size_t line;                            /* of the next byte */
    size_t raw_at, raw_end, at, end;
    unsigned char raw[RAW_BYTES], buffer[3 * RAW_BYTES];
};

/* A null path is standard input. `encoding` is one of Dataset.encoding's names, or null to detect
 * it. */
struct input *input_open(const char *path, const char *encoding, struct error *error);
void input_close(struct input *input);

/* CR, LF and CRLF all come as '\n'. A byte-order mark is skipped. */
int input_next(struct input *input);
int input_peek(struct input *input);
/* For binary files. Returns how many bytes there were. */
size_t input_read_raw(struct input *input, void *to, size_t count);
/* A copy that ends where the buffered text does, for looking ahead. The caller frees it. */
struct input *input_preview(struct input *input);
/* Whether reading on would wait for a person or another process. */
bool input_would_wait(struct input *input);
/* Fails if a read has, or if `record`, which began on `line`, is too long or is not text. */
bool input_check(const struct input *input, const char *record, size_t length, size_t line,
                 struct error *error);
