/* C [m, n] = A [m, k] B [k, n] through OpenBLAS. It sets C, unless the job `adds`. OpenBLAS's bits
 * change with its own thread count, so it runs on one thread, on blocks that depend on the sizes
 * alone. */
#include "kernels/kernel.h"

#include <cblas.h>
#include <stdio.h>

/* A task's block of C is at most BLOCK square, which repays OpenBLAS's packing. Its edges are at
 * multiples of UNIT, a cache line of floats. Changing either may change the bits. */
enum { BLOCK = 256, UNIT = 16 };

__attribute__((constructor)) static void use_one_thread(void) {
    openblas_set_num_threads(1);
}

static void cut_fixed(struct job *job) {
    job->row_parts = divide_up(job->rows, BLOCK);
    job->col_parts = divide_up(job->cols, BLOCK);
}

static void multiply(const struct job *job, struct ginc_block block) {
    struct view c = job->operands[0], a = job->operands[1], b = job->operands[2];
    bool flips_a = job->call->options.transpose_a, flips_b = job->call->options.transpose_b;
    cblas_sgemm(CblasRowMajor, flips_a ? CblasTrans : CblasNoTrans,
                flips_b ? CblasTrans : CblasNoTrans, (int)(block.bottom - block.top),
                (int)(block.right - block.left), (int)(flips_a ? a.rows : a.cols), 1,
                flips_a ? row_of(a, 0) + block.top : row_of(a, block.top), (int)a.cols,
                flips_b ? row_of(b, block.left) : row_of(b, 0) + block.left, (int)b.cols, job->adds,
                row_of(c, block.top) + block.left, (int)c.cols);
}

static void run_block(const struct job *job, size_t task, void *workspace) {
    (void)workspace;
    struct ginc_block block = task_block(job, task, UNIT, UNIT);
    if (openblas_get_parallel() == OPENBLAS_SEQUENTIAL) {
        /* That build takes no locks, and gives wrong results to callers on several threads. */
        static char is_busy;
        while (__atomic_test_and_set(&is_busy, __ATOMIC_ACQUIRE))
            continue;
        multiply(job, block);
        __atomic_clear(&is_busy, __ATOMIC_RELEASE);
    } else {
        multiply(job, block);
    }
    finish_block(job, block);
}

static void describe_openblas(char *text, size_t size) {
    snprintf(text, size, "%s", openblas_get_config());
}

const struct ginc_kernel ginc_matmul_openblas = {
    .name = "matmul_openblas",
    .result_count = 1,
    .cut = cut_fixed,
    .run = run_block,
    .flops = product_flops,
    .describe_library = describe_openblas,
};
