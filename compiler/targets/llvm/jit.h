/* jit.h: turns a program's LLVM IR into code in this process. Whatever the IR only declares must be
 * among the process's global symbols already. */
#pragma once

#include "targets/llvm/llvm_library.h"

struct jit {
    const struct llvm *llvm;
    struct diag *diag;
    struct LLVMOrcOpaqueLLJIT *engine;
    int (*main)(int argc, char **argv);
};

/* Sets `main`, or returns false after an error. Close it either way. */
bool jit_compile(struct jit *jit, const char *ir);
void jit_close(struct jit *jit);
