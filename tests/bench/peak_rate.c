/* Prints the GFLOP/s of all cores doing nothing but float32 multiply-adds: the best of several
 * tries. Needs -march=native -ffp-contract=fast -fopenmp. */
#include <omp.h>
#include <stdio.h>

/* As many sums as the registers hold, to hide each one's latency. */
#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64, SUMS = 24 };
#elif defined(__x86_64__)
enum { VECTOR_BYTES = 32, SUMS = 12 };
#else
enum { VECTOR_BYTES = 16, SUMS = 24 };
#endif
enum { TRIES = 10, STEPS = 1 << 23 };

typedef float floats __attribute__((vector_size(VECTOR_BYTES)));

/* Returns its FLOPs. */
static double multiply_and_add(void) {
    volatile floats unknown = (floats){0} + 0.5f;
    floats half = unknown, sums[SUMS];
#pragma GCC unroll 24
    for (int i = 0; i < SUMS; i++)
        sums[i] = unknown;
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 24
        for (int i = 0; i < SUMS; i++)
            sums[i] = sums[i] * half + half;
    }
#pragma GCC unroll 24
    for (int i = 0; i < SUMS; i++)
        unknown = sums[i];
    return 2.0 * STEPS * SUMS * VECTOR_BYTES / sizeof(float);
}

int main(void) {
    double best = 0;
    for (int i = 0; i < TRIES; i++) {
        double flops = 0, began = omp_get_wtime();
#pragma omp parallel reduction(+ : flops)
        flops += multiply_and_add();
        double rate = flops / (omp_get_wtime() - began) / 1e9;
        best = rate > best ? rate : best;
    }
    printf("%.1f\n", best);
    return 0;
}
