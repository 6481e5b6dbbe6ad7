/* Sets basis [n, n] to the eigenvectors of the Fourier matrix that Candan, Kutay and Ozaktas
 * define, one in each row. The matrix's fractional powers follow from them.
 *
 * They are the eigenvectors of S, which commutes with it: (S x)[j] = x[j - 1] + 2 cos(2 pi j / n)
 * x[j] + x[j + 1], with indexes modulo n. S splits into two tridiagonal blocks, for even vectors
 * and for odd ones. Each vector is found alone, in float64 and without libm: its eigenvalue by
 * bisection, and then the vector by a twisted factorisation. */
#include "kernels/kernel.h"

#include <math.h>
#include <string.h>

/* A symmetric tridiagonal matrix. */
struct block {
    size_t size;
    double *diagonal, *beside; /* beside[j] is the element at [j, j + 1] */
    double *falling, *rising;  /* the pivots of elimination from the top, and from the bottom */
};

/* cos(2 pi j / n) for 2 j <= n, as sin(pi / 2 - that angle). 13 terms are enough for float64. */
static double cosine(size_t j, size_t n) {
    double angle = M_PI * (0.5 - 2 * (double)j / (double)n), ratio = 1;
    for (int k = 24; k > 0; k -= 2)
        ratio = 1 - ratio * angle * angle / (k * (k + 1));
    return angle * ratio;
}

/* Whether element j of a vector is also element n - j. */
static bool is_single(size_t j, size_t n) {
    return j == 0 || 2 * j == n;
}

static struct block make_block(size_t n, bool is_odd, double *workspace) {
    struct block b = {.size = is_odd ? (n - 1) / 2 : n / 2 + 1,
                      .beside = workspace + n,
                      .falling = workspace + 2 * n,
                      .rising = workspace + 3 * n};
    b.diagonal = workspace;
    for (size_t i = 0, j = is_odd; i < b.size; i++, j++) {
        b.diagonal[i] = 2 * cosine(j, n) + (2 * j + 1 != n ? 0 : is_odd ? -1 : 1);
        b.beside[i] = sqrt((is_single(j, n) ? 2 : 1) * (is_single(j + 1, n) ? 2 : 1));
    }
    return b;
}

/* Never zero, since the one after it divides by it. */
static double next_pivot(double diagonal, double beside, double last) {
    double pivot = diagonal - beside * beside / last;
    return fabs(pivot) < 1e-100 ? -1e-100 : pivot;
}

/* Sets the falling pivots, and returns how many eigenvalues are above `shift`. */
static size_t count_above(const struct block *b, double shift) {
    size_t count = 0;
    for (size_t i = 0; i < b->size; i++) {
        b->falling[i] =
            next_pivot(b->diagonal[i] - shift, i ? b->beside[i - 1] : 0, i ? b->falling[i - 1] : 1);
        count += b->falling[i] > 0;
    }
    return count;
}

/* Rank 0 is the largest. All lie within 6 of zero, and 56 halvings use up float64's bits. */
static double eigenvalue(const struct block *b, size_t rank) {
    double low = -6, high = 6;
    for (int halving = 0; halving < 56; halving++) {
        double middle = (low + high) / 2;
        *(count_above(b, middle) > rank ? &low : &high) = middle;
    }
    return low;
}

/* Overwrites the diagonal with the vector, which is not normalised. It is solved outwards from the
 * `twist`, the element where the two eliminations agree best. */
static const double *eigenvector(const struct block *b, double value) {
    count_above(b, value);
    size_t twist = 0;
    double least = INFINITY;
    for (size_t i = b->size; i--;) {
        bool is_last = i + 1 == b->size;
        double own = b->diagonal[i] - value;
        b->rising[i] = next_pivot(own, is_last ? 0 : b->beside[i], is_last ? 1 : b->rising[i + 1]);
        double residual = fabs(b->falling[i] + b->rising[i] - own);
        twist = residual < least ? i : twist;
        least = residual < least ? residual : least;
    }
    double *vector = b->diagonal;
    vector[twist] = 1;
    for (size_t i = twist; i--;)
        vector[i] = -b->beside[i] / b->falling[i] * vector[i + 1];
    for (size_t i = twist + 1; i < b->size; i++)
        vector[i] = -b->beside[i - 1] / b->rising[i] * vector[i - 1];
    return vector;
}

/* Rows are even and odd vectors by turns, except that the last row is even when n is. */
static void run_row(const struct job *job, size_t row, void *workspace) {
    size_t n = job->cols, index = row + (n % 2 == 0 && row + 1 == n);
    bool is_odd = index % 2;
    struct block b = make_block(n, is_odd, workspace);
    const double *vector = eigenvector(&b, eigenvalue(&b, index / 2));
    double squares = 0;
    for (size_t i = 0; i < b.size; i++)
        squares += vector[i] * vector[i];
    float *y = memset(row_of(job->operands[0], row), 0, n * sizeof(float));
    for (size_t i = 0, j = is_odd; i < b.size; i++, j++) {
        double value = vector[i] / sqrt(squares * (is_single(j, n) ? 1 : 2));
        y[j] = fabs(value) < 1e-12 ? 0 : (float)value; /* the tails would be subnormal, and slow */
        y[j ? n - j : 0] = is_odd ? -y[j] : y[j];
    }
}

static void cut_each_row(struct job *job) {
    job->row_parts = job->rows;
    job->col_parts = 1;
}

static size_t basis_workspace(const struct job *job, size_t max_length) {
    (void)max_length;
    return 4 * job->cols * sizeof(double);
}

const struct ginc_kernel ginc_hermite_basis = {
    .name = "hermite_basis",
    .result_count = 1,
    .cut = cut_each_row,
    .run = run_row,
    .workspace_bytes = basis_workspace,
};
