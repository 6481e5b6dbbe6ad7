/* Stockham's FFT: y[k] = the sum over j of x[j] e^(-2 pi i j k / size). Each stage splits every
 * transform into `radix` shorter ones, and writes them interleaved to the other buffer, so the
 * result comes out in order. */
#include "kernels/fft.h"

typedef struct complex_vec number;

struct stages {
    number *from, *to;
    size_t length, count; /* `count` transforms of `length` are left; the product is the size */
    const float *twiddles;
};

INLINE number plus(number a, number b) {
    return (number){a.re + b.re, a.im + b.im};
}

INLINE number minus(number a, number b) {
    return (number){a.re - b.re, a.im - b.im};
}

INLINE number times_minus_i(number a) {
    return (number){a.im, -a.re};
}

INLINE number scaled(number a, float factor) {
    return (number){a.re * factor, a.im * factor};
}

INLINE number add_scaled(number sum, number a, float factor) {
    vec f = vec_splat(factor);
    return (number){vec_fma(a.re, f, sum.re), vec_fma(a.im, f, sum.im)};
}

/* a times (cosine - i sine), where `twiddle` is that pair. */
INLINE number turned(number a, const float *twiddle) {
    return add_scaled(scaled(a, twiddle[0]), times_minus_i(a), twiddle[1]);
}

/* The butterflies: transforms of 2, 3, 4 and 5 numbers, in place. */
INLINE void transform_2(number *a) {
    number sum = plus(a[0], a[1]);
    a[1] = minus(a[0], a[1]);
    a[0] = sum;
}

INLINE void transform_3(number *a) {
    const float sine = 0.866025404f; /* of a third of a turn */
    number sum = plus(a[1], a[2]), across = times_minus_i(minus(a[1], a[2]));
    number middle = add_scaled(a[0], sum, -0.5f);
    a[0] = plus(a[0], sum);
    a[1] = add_scaled(middle, across, sine);
    a[2] = add_scaled(middle, across, -sine);
}

INLINE void transform_4(number *a) {
    number even_sum = plus(a[0], a[2]), even_gap = minus(a[0], a[2]);
    number odd_sum = plus(a[1], a[3]), odd_gap = times_minus_i(minus(a[1], a[3]));
    a[0] = plus(even_sum, odd_sum);
    a[1] = plus(even_gap, odd_gap);
    a[2] = minus(even_sum, odd_sum);
    a[3] = minus(even_gap, odd_gap);
}

INLINE void transform_5(number *a) {
    const float cos_1 = 0.309016994f, cos_2 = -0.809016994f; /* of one and two fifths of a turn */
    const float sin_1 = 0.951056516f, sin_2 = 0.587785252f;
    number outer = plus(a[1], a[4]), outer_gap = times_minus_i(minus(a[1], a[4]));
    number inner = plus(a[2], a[3]), inner_gap = times_minus_i(minus(a[2], a[3]));
    number near = add_scaled(add_scaled(a[0], outer, cos_1), inner, cos_2);
    number far = add_scaled(add_scaled(a[0], outer, cos_2), inner, cos_1);
    number near_gap = add_scaled(scaled(outer_gap, sin_1), inner_gap, sin_2);
    number far_gap = add_scaled(scaled(outer_gap, sin_2), inner_gap, -sin_1);
    a[0] = plus(a[0], plus(outer, inner));
    a[1] = plus(near, near_gap);
    a[4] = minus(near, near_gap);
    a[2] = plus(far, far_gap);
    a[3] = minus(far, far_gap);
}

/* Always inlined with a constant radix, which keeps a butterfly in registers. */
INLINE void run_stages(struct stages *s, int times, size_t radix, void (*transform)(number *)) {
    for (; times; times--) {
        size_t part = s->length / radix, count = s->count;
        const number *from = s->from;
        number *to = s->to;
        for (size_t p = 0; p < part; p++) {
            for (size_t q = 0; q < count; q++) {
                number a[5];
                UNROLL for (size_t k = 0; k < radix; k++) {
                    a[k] = from[q + count * (p + k * part)];
                }
                transform(a);
                UNROLL for (size_t k = 0; k < radix; k++) {
                    to[q + count * (radix * p + k)] =
                        k ? turned(a[k], s->twiddles + 2 * p * k * count) : a[k];
                }
            }
        }
        *s = (struct stages){.from = to,
                             .to = s->from,
                             .length = part,
                             .count = count * radix,
                             .twiddles = s->twiddles};
    }
}

/* Does what no radix divides by the plain formula. That length is odd, and results k and length - k
 * differ only in the sign of their sines, so they share their products. */
static void finish_by_matrix(const struct stages *s) {
    size_t length = s->length, count = s->count;
    for (size_t q = 0; q < count; q++) {
        for (size_t k = 0; 2 * k < length; k++) {
            number by_cosines = {0}, by_sines = {0};
            for (size_t j = 0, turn = 0; j < length; j++) {
                number a = s->from[q + count * j];
                by_cosines = add_scaled(by_cosines, a, s->twiddles[2 * turn * count]);
                by_sines = add_scaled(by_sines, a, s->twiddles[2 * turn * count + 1]);
                turn = turn + k < length ? turn + k : turn + k - length;
            }
            s->to[q + count * k] = plus(by_cosines, times_minus_i(by_sines));
            if (k)
                s->to[q + count * (length - k)] = minus(by_cosines, times_minus_i(by_sines));
        }
    }
}

struct complex_vec *fft(struct complex_vec *values, size_t size, struct ginc_fft_plan plan,
                        const float *twiddles) {
    struct stages s = {
        .from = values, .to = values + size, .length = size, .count = 1, .twiddles = twiddles};
    run_stages(&s, plan.fours, 4, transform_4);
    run_stages(&s, plan.twos, 2, transform_2);
    run_stages(&s, plan.threes, 3, transform_3);
    run_stages(&s, plan.fives, 5, transform_5);
    if (s.length == 1)
        return s.from;
    finish_by_matrix(&s);
    return s.to;
}
