/* fft.h: a vector's worth of complex Fourier transforms at once, one in each lane, so the bits do
 * not depend on the vector's width. */
#pragma once

#include "ginc/program.h"
#include "kernels/vector.h"

struct complex_vec {
    vec re, im;
};

/* The forward transform, unnormalised. `values` is twice `size` long, and holds the input in
 * its first half. Returns the half that has the result. Pair k of `twiddles` is the cosine and sine
 * of k / size turns. */
struct complex_vec *fft(struct complex_vec *values, size_t size, struct ginc_fft_plan plan,
                        const float *twiddles);
