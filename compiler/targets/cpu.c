/* The CPU, with either provider of matrix products. */
#include "targets/c/text.h"
#include "targets/target.h"

#define CPU                                                                                        \
    .device = "cpu", .fusion = FUSE_TO_SAVE_ARITHMETIC, .updates_rows_lazily = true,               \
    .kernel_prefix = "", .names_matmul = true, .dialect = &plain_c, .has_llvm = true

const struct target cpu_target = {.description = "the CPU", .matmul = "matmul", CPU};

const struct target openblas_target = {
    .description = "the CPU, with OpenBLAS",
    .matmul = "matmul_openblas",
    .library = {.link_flag = "-lopenblas",
                .file = "libopenblas.so.0",
                .package = "libopenblas0-pthread",
                .jit_module = "openblas"},
    CPU,
};
