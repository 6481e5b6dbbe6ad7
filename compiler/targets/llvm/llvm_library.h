/* llvm_library.h: finds LLVM's shared library on this machine, and loads it for good. */
#pragma once

#include "support/diag.h"
#include "targets/llvm/llvm_api.h"

#define AS_POINTER(result, name, ...) result (*name)(__VA_ARGS__);
struct llvm {
    const char *file_name; /* which holds its version */
    LLVM_FUNCTIONS(AS_POINTER)
};
#undef AS_POINTER

/* GINC_LLVM in the environment may name the library. Null after an error that names the package. */
const struct llvm *load_llvm(struct diag *diag);
