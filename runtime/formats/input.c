#include "formats/input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utf8proc.h>
#include <zlib.h>

enum { NOT_TEXT = 0xFF }; /* never valid UTF-8, so input_check reports it with its line */
static const char GZIP_MARK[] = "\x1F\x8B";

static void read_more(struct input *input) {
    input->raw_end -= input->raw_at;
    memmove(input->raw, input->raw + input->raw_at, input->raw_end);
    input->raw_at = 0;
    unsigned capacity = (unsigned)(RAW_BYTES - input->raw_end);
    ssize_t count;
    do
        count = input->gzip ? gzread(input->gzip, input->raw + input->raw_end, capacity)
                            : read(input->descriptor, input->raw + input->raw_end, capacity);
    while (count < 0 && errno == EINTR && !input->gzip);
    int status = Z_OK;
    if (input->gzip)
        gzerror(input->gzip, &status);
    if (status != Z_OK || count < 0)
        input->failure = input->gzip ? "its gzip data is damaged or cut short" : strerror(errno);
    input->has_ended = count <= 0;
    input->raw_end += count > 0 ? (size_t)count : 0;
}

static void put(struct input *input, int32_t code) {
    if (code < 0)
        input->buffer[input->end++] = NOT_TEXT;
    else
        input->end += (size_t)utf8proc_encode_char(code, input->buffer + input->end);
}

/* Each decodes one character, and returns the bytes that it took, or 0 if it needs more. */

static size_t take_utf16(struct input *input, const unsigned char *at, size_t count) {
    bool is_big = input->encoding == UTF_16BE;
    int32_t first = count >= 2 ? at[!is_big] << 8 | at[is_big] : -1;
    size_t size = (first & 0xFC00) == 0xD800 ? 4 : 2;
    if (count < size && !input->has_ended)
        return 0;
    int32_t second = size == 4 && count >= 4 ? at[2 + !is_big] << 8 | at[2 + is_big] : 0;
    if (size == 4)
        first =
            (second & 0xFC00) == 0xDC00 ? 0x10000 + (first & 0x3FF) * 0x400 + (second & 0x3FF) : -1;
    put(input, first);
    return size < count ? size : count;
}

static size_t take_high_byte(struct input *input, const unsigned char *at, size_t count) {
    static const int16_t windows[32] = {
        0x20AC, -1,     0x201A, 0x192,  0x201E, 0x2026, 0x2020, 0x2021, 0x2C6,  0x2030, 0x160,
        0x2039, 0x152,  -1,     0x17D,  -1,     -1,     0x2018, 0x2019, 0x201C, 0x201D, 0x2022,
        0x2013, 0x2014, 0x2DC,  0x2122, 0x161,  0x203A, 0x153,  -1,     0x17E,  0x178};
    utf8proc_int32_t code;
    bool is_utf8 = utf8proc_iterate(at, (utf8proc_ssize_t)count, &code) > 0;
    if (!is_utf8 && count < 4 && !input->has_ended && !memchr(at, '\n', count))
        return 0;
    if (input->encoding == ASCII_SO_FAR) {
        input->encoding = is_utf8 ? UTF_8 : WINDOWS_1252;
        input->is_guessed = true;
    }
    /* A run of non-ASCII bytes suggests Russian or Japanese in an old encoding, not Windows-1252.
     * A character of UTF-8 shows that the file mixes two encodings. */
    bool is_foreign =
        input->is_guessed && (is_utf8 || (count >= 4 && (at[1] & at[2] & at[3] & 0x80)));
    if (input->encoding == UTF_8)
        input->buffer[input->end++] = *at;
    else
        put(input, is_foreign ? -1 : *at < 0xA0 ? windows[*at - 0x80] : *at);
    return 1;
}

static void decode(struct input *input) {
    for (size_t taken = 1; taken && input->raw_at < input->raw_end; input->raw_at += taken) {
        const unsigned char *at = input->raw + input->raw_at;
        size_t count = input->raw_end - input->raw_at;
        if (input->encoding == UTF_16LE || input->encoding == UTF_16BE) {
            taken = take_utf16(input, at, count);
        } else if (*at >= 0x80 && input->encoding != UTF_8) {
            taken = take_high_byte(input, at, count);
        } else {
            for (taken = input->encoding == UTF_8 ? count : 1; taken < count && at[taken] < 0x80;)
                taken++;
            memcpy(input->buffer + input->end, at, taken);
            input->end += taken;
        }
    }
}

static bool refill(struct input *input) {
    input->at = input->end = 0;
    for (decode(input); input->end == 0 && !input->has_ended; decode(input))
        read_more(input);
    return input->end > 0;
}

static bool skip_mark(struct input *input, const char *mark) {
    bool has_mark = input->raw_end >= strlen(mark) && !memcmp(input->raw, mark, strlen(mark));
    input->raw_at += has_mark ? strlen(mark) : 0;
    return has_mark;
}

static enum encoding find_encoding(struct input *input, const char *name) {
    const unsigned char *raw = input->raw;
    bool is_wide =
        input->raw_end >= 4 && (!raw[0] != !raw[1]) && !raw[0] == !raw[2] && !raw[1] == !raw[3];
    if (skip_mark(input, "\xEF\xBB\xBF") || (name && !strcmp(name, "utf-8")))
        return UTF_8;
    if (skip_mark(input, "\xFF\xFE"))
        return UTF_16LE;
    if (skip_mark(input, "\xFE\xFF"))
        return UTF_16BE;
    if (name ? !strcmp(name, "utf-16") : is_wide)
        return raw[0] ? UTF_16LE : UTF_16BE;
    return name ? WINDOWS_1252 : ASCII_SO_FAR;
}

struct input *input_open(const char *path, const char *encoding, struct error *error) {
    int descriptor = path ? open(path, O_RDONLY | O_CLOEXEC) : STDIN_FILENO;
    if (descriptor < 0) {
        fail_errno(error, "read", path);
        return NULL;
    }
    struct input *input = allocate(1, sizeof *input);
    input->name = format_string("%s", path ? path : "standard input");
    input->descriptor = descriptor;
    input->line = 1;
    char magic[2];
    if (path && pread(descriptor, magic, 2, 0) == 2 && !memcmp(magic, GZIP_MARK, 2))
        input->gzip = gzdopen(descriptor, "rb");
    read_more(input);
    if (!input->gzip && skip_mark(input, GZIP_MARK)) {
        input->failure = "it is gzipped, which only a named file may be; pass it through zcat";
        input->has_ended = true;
        input->raw_at = input->raw_end = 0;
    }
    input->encoding = find_encoding(input, encoding);
    return input;
}

void input_close(struct input *input) {
    if (input->gzip)
        gzclose(input->gzip);
    else if (input->descriptor != STDIN_FILENO)
        close(input->descriptor);
    free(input->name);
    free(input);
}

static void skip_line_feed(struct input *input) {
    if (input->skips_line_feed && input->at < input->end) {
        input->skips_line_feed = false;
        input->at += input->buffer[input->at] == '\n';
    }
}

int input_peek(struct input *input) {
    for (skip_line_feed(input); input->at == input->end; skip_line_feed(input))
        if (!refill(input))
            return END_OF_INPUT;
    return input->buffer[input->at] == '\r' ? '\n' : input->buffer[input->at];
}

int input_next(struct input *input) {
    int c = input_peek(input);
    if (c != END_OF_INPUT)
        input->skips_line_feed = input->buffer[input->at++] == '\r';
    input->line += c == '\n';
    return c;
}

size_t input_read_raw(struct input *input, void *to, size_t count) {
    size_t done = 0;
    while (done < count && (input->raw_at < input->raw_end || !input->has_ended)) {
        if (input->raw_at == input->raw_end)
            read_more(input);
        size_t held = input->raw_end - input->raw_at,
               taken = held < count - done ? held : count - done;
        memcpy((char *)to + done, input->raw + input->raw_at, taken);
        input->raw_at += taken;
        done += taken;
    }
    return done;
}

struct input *input_preview(struct input *input) {
    input_peek(input);
    struct input *copy = memcpy(allocate(1, sizeof *copy), input, sizeof *copy);
    copy->has_ended = true;
    copy->raw_at = copy->raw_end;
    return copy;
}

bool input_would_wait(struct input *input) {
    skip_line_feed(input);
    struct pollfd request = {.fd = input->descriptor, .events = POLLIN};
    return input->at == input->end && !input->has_ended && poll(&request, 1, 0) == 0;
}

bool input_check(const struct input *input, const char *record, size_t length, size_t line,
                 struct error *error) {
    if (input->failure)
        return fail(error, "cannot read '%s': %s", input->name, input->failure);
    if (length > MAX_RECORD_BYTES)
        return fail(error, "%s:%zu: this record is larger than the limit of %d MiB", input->name,
                    line, MAX_RECORD_BYTES >> 20);
    const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)record;
    for (size_t i = 0; i < length;) {
        utf8proc_int32_t c = bytes[i];
        utf8proc_ssize_t size =
            c < 0x80 ? 1 : utf8proc_iterate(bytes + i, (utf8proc_ssize_t)(length - i), &c);
        if (size <= 0 || c == 0)
            return fail(error,
                        "%s:%zu: this is not text in the file's encoding; save it as UTF-8, or set "
                        "Dataset.encoding",
                        input->name, line);
        line += c == '\n';
        i += (size_t)size;
    }
    return true;
}
