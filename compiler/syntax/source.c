#include "support/config_limits.h"
#include "syntax/parse.h"

#include <errno.h>
#include <string.h>
#include <utf8proc.h>

static bool check_encoding(struct diag *diag, const struct source *source) {
    const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)source->text;
    for (size_t i = 0; i < source->length;) {
        utf8proc_int32_t c = bytes[i];
        utf8proc_ssize_t size =
            c < 0x80 ? 1 : utf8proc_iterate(bytes + i, (utf8proc_ssize_t)(source->length - i), &c);
        struct span span = {.source = source, .begin = (uint32_t)i, .end = (uint32_t)i + 1};
        if (size <= 0)
            return diag_error_hint(diag, span, "save the file as UTF-8",
                                   "byte 0x%02X is not valid UTF-8", bytes[i]);
        if (c == 0)
            return diag_error_hint(diag, span, "save the file as UTF-8 text", "found a NUL byte");
        i += (size_t)size;
    }
    return true;
}

struct source *source_from_text(struct diag *diag, const char *name, const char *text,
                                size_t length, struct span included_from) {
    char *clean = arena_alloc(diag->arena, length + 1);
    size_t kept = 0;
    for (size_t i = length >= 3 && !memcmp(text, "\xEF\xBB\xBF", 3) ? 3 : 0; i < length; i++) {
        if (text[i] != '\r')
            clean[kept++] = text[i];
        else if (i + 1 == length || text[i + 1] != '\n')
            clean[kept++] = '\n';
    }
    struct source *source = source_create(diag->arena, name, clean, kept);
    source->included_from = included_from;
    return check_encoding(diag, source) ? source : NULL;
}

struct source *source_read(struct diag *diag, const char *path, struct span included_from) {
    FILE *file = fopen(path, "rb");
    int error = file ? 0 : errno;
    struct arena *scratch = arena_create();
    struct text text = {.arena = scratch};
    if (file) {
        char block[1 << 14];
        size_t count;
        while (text.length <= MAX_GIN_FILE_BYTES && (count = fread(block, 1, sizeof block, file)))
            text_add_bytes(&text, block, count);
        error = ferror(file) ? errno : 0;
        fclose(file);
    }
    struct source *source = NULL;
    if (error)
        diag_error(diag, included_from, "cannot read '%s': %s", path, strerror(error));
    else if (text.length > MAX_GIN_FILE_BYTES)
        diag_error(diag, included_from, "'%s' is larger than the limit of %d MiB for a gin file",
                   path, MAX_GIN_FILE_BYTES >> 20);
    else
        source = source_from_text(diag, path, text_string(&text), text.length, included_from);
    arena_destroy(scratch);
    return source;
}
