/* crc32c.h: the masked checksum of TensorFlow's record files. */
#pragma once

#include <stddef.h>
#include <stdint.h>

static inline uint32_t masked_crc32c(const void *bytes, size_t count) {
    uint32_t by_nibble[16], crc = UINT32_MAX;
    for (uint32_t i = 0; i < 16; i++) {
        by_nibble[i] = i;
        for (int bit = 0; bit < 4; bit++)
            by_nibble[i] = by_nibble[i] >> 1 ^ (by_nibble[i] & 1 ? 0x82F63B78 : 0);
    }
    for (size_t i = 0; i < count; i++) {
        crc ^= ((const unsigned char *)bytes)[i];
        crc = crc >> 4 ^ by_nibble[crc & 15];
        crc = crc >> 4 ^ by_nibble[crc & 15];
    }
    return (~crc >> 15 | ~crc << 17) + 0xA282EAD8;
}
