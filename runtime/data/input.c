#include "data/input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utf8proc.h>

static bool refill(struct input *input) {
    if (input->has_ended)
        return false;
    ssize_t count;
    do
        count = read(input->descriptor, input->buffer, sizeof input->buffer);
    while (count < 0 && errno == EINTR);
    input->read_errno = count < 0 ? errno : 0;
    input->has_ended = count <= 0;
    input->at = 0;
    input->end = count > 0 ? (size_t)count : 0;
    return count > 0;
}

static bool starts_with_bytes(const struct input *input, const char *bytes) {
    return input->end >= strlen(bytes) && !memcmp(input->buffer, bytes, strlen(bytes));
}

struct input *input_open(const char *path, struct error *error) {
    bool is_stdin = !path || !strcmp(path, "-");
    int descriptor = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        fail_errno(error, "read", path);
        return NULL;
    }
    struct input *input = allocate(1, sizeof *input);
    input->name = format_string("%s", is_stdin ? "standard input" : path);
    input->descriptor = descriptor;
    input->line = 1;
    refill(input);
    if (starts_with_bytes(input, "\xEF\xBB\xBF"))
        input->at = 3;
    return input;
}

void input_close(struct input *input) {
    if (input->descriptor != STDIN_FILENO)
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

bool input_would_wait(struct input *input) {
    skip_line_feed(input);
    struct pollfd request = {.fd = input->descriptor, .events = POLLIN};
    return input->at == input->end && !input->has_ended && poll(&request, 1, 0) == 0;
}

bool input_check(const struct input *input, const char *record, size_t length, size_t line,
                 struct error *error) {
    if (input->read_errno)
        return fail(error, "cannot read '%s': %s", input->name, strerror(input->read_errno));
    if (length > MAX_RECORD_BYTES)
        return fail(error, "%s:%zu: this record is larger than the limit of %d MiB", input->name,
                    line, MAX_RECORD_BYTES >> 20);
    const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)record;
    for (size_t i = 0; i < length;) {
        utf8proc_int32_t c = bytes[i];
        utf8proc_ssize_t size =
            c < 0x80 ? 1 : utf8proc_iterate(bytes + i, (utf8proc_ssize_t)(length - i), &c);
        if (size <= 0 || c == 0)
            return fail(error, "%s:%zu: byte 0x%02X is not UTF-8 text; save the file as UTF-8",
                        input->name, line, bytes[i]);
        line += c == '\n';
        i += (size_t)size;
    }
    return true;
}
