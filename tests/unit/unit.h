/* unit.h: cmocka, with the headers that it needs first, and seeded random numbers. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)
#define CHECK(condition, ...)                                                                      \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fail_msg(__VA_ARGS__);                                                                 \
            __builtin_unreachable();                                                               \
        }                                                                                          \
    } while (0)

/* In [0, 1). */
static inline double draw(uint64_t *seed) {
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (double)(*seed >> 11) * 0x1p-53;
}

/* In [low, high]. */
static inline size_t draw_between(uint64_t *seed, size_t low, size_t high) {
    return low + (size_t)(draw(seed) * (double)(high - low + 1));
}
