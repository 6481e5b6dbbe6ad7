#include "storage/events.h"

#include "support/crc32c.h"
#include "support/memory.h"

#include <stdlib.h>
#include <string.h>

enum wire_type { VARINT = 0, EIGHT_BYTES = 1, WITH_LENGTH = 2, FOUR_BYTES = 5 };
/* Field numbers, by message. */
enum { EVENT_TIME = 1, EVENT_STEP = 2, EVENT_VERSION = 3, EVENT_SUMMARY = 5 };
enum { SUMMARY_VALUE = 1 };
enum { VALUE_TAG = 1, VALUE_SCALAR = 2, VALUE_TENSOR = 8, VALUE_METADATA = 9 };
enum { METADATA_PLUGIN = 1, PLUGIN_NAME = 1 };
enum { TENSOR_DTYPE = 1, TENSOR_STRINGS = 8, DTYPE_STRING = 7 };

static void add_varint(byte_array *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        APPEND(*out, (char)(value | 0x80));
    APPEND(*out, (char)value);
}

static void add_field(byte_array *out, unsigned number, enum wire_type type, const void *bytes,
                      size_t count) {
    add_varint(out, number << 3 | type);
    if (type == WITH_LENGTH)
        add_varint(out, count);
    append_bytes(out, bytes, count);
}

static void add_integer(byte_array *out, unsigned number, uint64_t value) {
    add_varint(out, number << 3 | VARINT);
    add_varint(out, value);
}

static void add_string(byte_array *out, unsigned number, const char *text) {
    add_field(out, number, WITH_LENGTH, text, strlen(text));
}

/* Frees `inner`. */
static void add_message(byte_array *out, unsigned number, byte_array inner) {
    add_field(out, number, WITH_LENGTH, inner.items, inner.count);
    free(inner.items);
}

static void write_checked(FILE *stream, const void *bytes, size_t count) {
    uint32_t check = masked_crc32c(bytes, count);
    fwrite(bytes, 1, count, stream);
    fwrite(&check, sizeof check, 1, stream);
}

/* Frees `event`. */
static void write_event(FILE *stream, struct moment moment, byte_array event) {
    add_field(&event, EVENT_TIME, EIGHT_BYTES, &moment.time, sizeof moment.time);
    add_integer(&event, EVENT_STEP, moment.step);
    uint64_t length = event.count;
    write_checked(stream, &length, sizeof length);
    write_checked(stream, event.items, event.count);
    free(event.items);
}

static void write_value(FILE *stream, struct moment moment, const char *tag, byte_array value) {
    byte_array summary = {0}, event = {0};
    add_string(&value, VALUE_TAG, tag);
    add_message(&summary, SUMMARY_VALUE, value);
    add_message(&event, EVENT_SUMMARY, summary);
    write_event(stream, moment, event);
}

void write_version_event(FILE *stream, struct moment moment) {
    byte_array event = {0};
    add_string(&event, EVENT_VERSION, "brain.Event:2");
    write_event(stream, moment, event);
}

void write_scalar_event(FILE *stream, struct moment moment, const char *tag, float value) {
    byte_array scalar = {0};
    add_field(&scalar, VALUE_SCALAR, FOUR_BYTES, &value, sizeof value);
    write_value(stream, moment, tag, scalar);
}

void write_text_event(FILE *stream, struct moment moment, const char *tag, const char *markdown) {
    byte_array plugin = {0}, metadata = {0}, tensor = {0}, value = {0};
    add_string(&plugin, PLUGIN_NAME, "text");
    add_message(&metadata, METADATA_PLUGIN, plugin);
    add_integer(&tensor, TENSOR_DTYPE, DTYPE_STRING);
    add_string(&tensor, TENSOR_STRINGS, markdown);
    add_message(&value, VALUE_METADATA, metadata);
    add_message(&value, VALUE_TENSOR, tensor);
    write_value(stream, moment, tag, value);
}
