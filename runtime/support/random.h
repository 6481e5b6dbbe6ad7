/* random.h: randomness with no state. Every draw is a function of what it is for. */
#pragma once

#include <stdint.h>

/* A new key from a key and a number, through SplitMix64's finaliser. */
static inline uint64_t derive_key(uint64_t key, uint64_t number) {
    uint64_t x = key + (number + 1) * 0x9E3779B97F4A7C15;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
}

enum random_purpose { FOR_WEIGHTS, FOR_SHUFFLING, FOR_EXAMPLES };

static inline uint64_t seed_key(uint64_t seed, enum random_purpose purpose) {
    return derive_key(derive_key(0, seed), purpose);
}

/* Item `index` of a random order of [0, count). A Feistel network permutes the next power of four,
 * and is applied again while the result is out of range, so no table is needed. */
static inline uint64_t shuffled_index(uint64_t key, uint64_t count, uint64_t index) {
    int half_bits = 2;
    while ((uint64_t)1 << 2 * half_bits < count)
        half_bits++;
    uint64_t mask = ((uint64_t)1 << half_bits) - 1;
    do {
        uint64_t left = index >> half_bits, right = index & mask;
        for (uint64_t round = 0; round < 8; round += 2) {
            left ^= derive_key(derive_key(key, round), right) & mask;
            right ^= derive_key(derive_key(key, round + 1), left) & mask;
        }
        index = left << half_bits | right;
    } while (index >= count);
    return index;
}
