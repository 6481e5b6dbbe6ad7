/* protobuf.h: walks the fields of one protocol buffer message. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct message {
    const unsigned char *at, *end;
    bool is_malformed;
};

struct field {
    uint32_t number;
    bool has_length;        /* bytes, a string, a message or packed numbers */
    uint64_t value;         /* otherwise; a float is its bits */
    struct message content; /* empty unless it has a length */
};

static inline uint64_t read_varint(struct message *message) {
    uint64_t value = 0;
    for (int shift = 0; shift < 70 && message->at < message->end; shift += 7) {
        value |= (uint64_t)(*message->at & 0x7F) << shift;
        if (!(*message->at++ & 0x80))
            return value;
    }
    message->is_malformed = true;
    return 0;
}

/* False at the end, or once the message has turned out to be malformed. */
static inline bool next_field(struct message *message, struct field *field) {
    if (message->at == message->end || message->is_malformed)
        return false;
    uint64_t key = read_varint(message), type = key & 7;
    uint64_t length = type == 2 ? read_varint(message) : type == 1 ? 8 : type == 5 ? 4 : 0;
    *field = (struct field){.number = (uint32_t)(key >> 3),
                            .has_length = type == 2,
                            .value = type == 0 ? read_varint(message) : 0};
    message->is_malformed |=
        type == 3 || type == 4 || type > 5 || length > (size_t)(message->end - message->at);
    if (message->is_malformed)
        return false;
    field->content = (struct message){message->at, message->at + (type == 2 ? length : 0)};
    for (uint64_t i = 0; type != 2 && i < length; i++)
        field->value |= (uint64_t)message->at[i] << 8 * i;
    message->at += length;
    return true;
}

static inline size_t message_length(struct message message) {
    return (size_t)(message.end - message.at);
}
