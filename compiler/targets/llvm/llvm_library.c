#include "targets/llvm/llvm_library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#if defined(__aarch64__)
#define HOST_TARGET "AArch64"
#else
#define HOST_TARGET "X86"
#endif

static const struct span nowhere;
static const char package_hint[] =
    "install the package libllvm19 or libllvm14, or name the library in GINC_LLVM";

static void *open_library(struct diag *diag, const char **name) {
    static const char *const usual[] = {"libLLVM.so.19.1", "libLLVM-14.so.1", "libLLVM-14.so"};
    const char *chosen = getenv("GINC_LLVM");
    bool is_chosen = chosen && *chosen;
    void *library = NULL;
    for (size_t i = 0; !library && i < (is_chosen ? 1 : COUNT_OF(usual)); i++)
        library = dlopen(*name = is_chosen ? chosen : usual[i], RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        diag_error_hint(diag, nowhere, package_hint, "--jit needs LLVM, %s",
                        is_chosen ? arena_printf(diag->arena, "and GINC_LLVM failed: %s", dlerror())
                                  : "but neither version 19 nor 14 is here");
    return library;
}

/* Sets the pointer at `function`. */
static bool find(struct diag *diag, void *library, const char *path, const char *name,
                 void *function) {
    void *address = dlsym(library, name);
    memcpy(function, &address, sizeof address);
    return address || diag_error_hint(diag, nowhere, package_hint,
                                      "--jit cannot use '%s', which lacks %s", path, name);
}

const struct llvm *load_llvm(struct diag *diag) {
#define AS_ROW(result, name, ...) {#name, offsetof(struct llvm, name)},
    static const struct {
        const char *name;
        size_t offset;
    } functions[] = {LLVM_FUNCTIONS(AS_ROW)};
    static const char *const parts[] = {"TargetInfo", "Target", "TargetMC", "AsmPrinter"};
    const char *path;
    void *library = open_library(diag, &path);
    if (!library)
        return NULL;
    struct llvm *llvm = NEW(diag->arena, struct llvm);
    llvm->file_name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (!find(diag, library, path, functions[i].name, (char *)llvm + functions[i].offset))
            return NULL;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        void (*initialize)(void);
        const char *name = arena_printf(diag->arena, "LLVMInitialize" HOST_TARGET "%s", parts[i]);
        if (!find(diag, library, path, name, &initialize))
            return NULL;
        initialize();
    }
    return llvm;
}
