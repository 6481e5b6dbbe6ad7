/* elementary.h: exp, log and random bits for the kernels. libm's differ between machines. */
#pragma once

#include "kernels/vector.h"

/* e^x for x <= 0, to within 2 ulp, as 2^n e^r where n = round(x / ln 2) and r = x - n ln 2. ln 2 is
 * in two parts, so that r stays accurate. Below x = -70 the result is zero, since later products
 * with it would be subnormal, and slow. */
INLINE vec vec_exp(vec x) {
    const float round_magic = 0x1.8p23f; /* adding it rounds to an integer, in the low bits */
    vec shifted = vec_fma(x, vec_splat(0x1.715476p0f), vec_splat(round_magic));
    vec n = shifted - round_magic;
    vec r = vec_fma(n, vec_splat(0x1.05c61p-29f), vec_fma(n, vec_splat(-0x1.62e43p-1f), x));
    static const float taylor[] = {1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1, 1};
    vec series = vec_splat(1.f / 5040);
    UNROLL for (int i = 0; i < 7; i++) {
        series = vec_fma(series, r, vec_splat(taylor[i]));
    }
    vec two_to_n = (vec)(((vec_bits)shifted + 127) << 23);
    return vec_select(x < -70.0f, (vec){0}, series * two_to_n);
}

/* ln x for x >= 1, as e ln 2 + 2 atanh((m - 1) / (m + 1)) where x = m 2^e and m is near 1. */
INLINE float scalar_log(float x) {
    const uint32_t sqrt_half = 0x3F3504F3; /* its bits; m is between it and sqrt(2) */
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    uint32_t exponent = (bits - sqrt_half) >> 23;
    bits -= exponent << 23;
    float m;
    memcpy(&m, &bits, sizeof m);
    float s = (m - 1) / (m + 1), z = s * s;
    float series = fmaf(fmaf(fmaf(fmaf(2.f / 9, z, 2.f / 7), z, 2.f / 5), z, 2.f / 3), z, 2);
    return isnan(x) ? x : fmaf((float)exponent, 0x1.62e43p-1f, s * series);
}

/* MurmurHash3's finaliser: a bijection in which every input bit reaches every output bit. */
INLINE vec_bits vec_mix(vec_bits x) {
    x = (x ^ x >> 16) * 0x85EBCA6Bu;
    x = (x ^ x >> 13) * 0xC2B2AE35u;
    return x ^ x >> 16;
}
