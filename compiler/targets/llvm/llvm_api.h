/* llvm_api.h: the part of LLVM's C API that ginc calls. It is declared here so that ginc builds
 * without LLVM, and works with whichever version it finds when it runs. A test compares these
 * declarations with LLVM's own. Enumerations are `unsigned`. */
#pragma once

#include <stddef.h>
#include <stdint.h>

// clang-format off
#define LLVM_FUNCTIONS(X) \
    X(struct LLVMOpaqueContext *, LLVMContextCreate, void) \
    X(void, LLVMContextDispose, struct LLVMOpaqueContext *) \
    X(void, LLVMDisposeMessage, char *) \
    X(char *, LLVMGetErrorMessage, struct LLVMOpaqueError *) \
    X(void, LLVMDisposeErrorMessage, char *) \
    X(struct LLVMOpaqueMemoryBuffer *, LLVMCreateMemoryBufferWithMemoryRange, const char *, size_t, \
      const char *, int) \
    X(int, LLVMParseIRInContext, struct LLVMOpaqueContext *, struct LLVMOpaqueMemoryBuffer *, \
      struct LLVMOpaqueModule **, char **) \
    X(int, LLVMVerifyModule, struct LLVMOpaqueModule *, unsigned, char **) \
    X(char *, LLVMGetDefaultTargetTriple, void) \
    X(int, LLVMGetTargetFromTriple, const char *, struct LLVMTarget **, char **) \
    X(struct LLVMOpaqueTargetMachine *, LLVMCreateTargetMachine, struct LLVMTarget *, const char *, \
      const char *, const char *, unsigned, unsigned, unsigned) \
    X(void, LLVMDisposeTargetMachine, struct LLVMOpaqueTargetMachine *) \
    X(struct LLVMOpaqueTargetData *, LLVMCreateTargetDataLayout, struct LLVMOpaqueTargetMachine *) \
    X(void, LLVMDisposeTargetData, struct LLVMOpaqueTargetData *) \
    X(void, LLVMSetModuleDataLayout, struct LLVMOpaqueModule *, struct LLVMOpaqueTargetData *) \
    X(void, LLVMSetTarget, struct LLVMOpaqueModule *, const char *) \
    X(struct LLVMOpaquePassBuilderOptions *, LLVMCreatePassBuilderOptions, void) \
    X(void, LLVMDisposePassBuilderOptions, struct LLVMOpaquePassBuilderOptions *) \
    X(struct LLVMOpaqueError *, LLVMRunPasses, struct LLVMOpaqueModule *, const char *, \
      struct LLVMOpaqueTargetMachine *, struct LLVMOpaquePassBuilderOptions *) \
    X(int, LLVMTargetMachineEmitToMemoryBuffer, struct LLVMOpaqueTargetMachine *, \
      struct LLVMOpaqueModule *, unsigned, char **, struct LLVMOpaqueMemoryBuffer **) \
    X(struct LLVMOpaqueError *, LLVMOrcCreateLLJIT, struct LLVMOrcOpaqueLLJIT **, \
      struct LLVMOrcOpaqueLLJITBuilder *) \
    X(struct LLVMOpaqueError *, LLVMOrcDisposeLLJIT, struct LLVMOrcOpaqueLLJIT *) \
    X(struct LLVMOrcOpaqueJITDylib *, LLVMOrcLLJITGetMainJITDylib, struct LLVMOrcOpaqueLLJIT *) \
    X(struct LLVMOpaqueError *, LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess, \
      struct LLVMOrcOpaqueDefinitionGenerator **, char, \
      int (*)(void *, struct LLVMOrcOpaqueSymbolStringPoolEntry *), void *) \
    X(void, LLVMOrcJITDylibAddGenerator, struct LLVMOrcOpaqueJITDylib *, \
      struct LLVMOrcOpaqueDefinitionGenerator *) \
    X(struct LLVMOpaqueError *, LLVMOrcLLJITAddObjectFile, struct LLVMOrcOpaqueLLJIT *, \
      struct LLVMOrcOpaqueJITDylib *, struct LLVMOpaqueMemoryBuffer *) \
    X(struct LLVMOpaqueError *, LLVMOrcLLJITLookup, struct LLVMOrcOpaqueLLJIT *, uint64_t *, \
      const char *)

#define LLVM_CONSTANTS(X) \
    X(LLVMReturnStatusAction, 2) \
    X(LLVMCodeGenLevelDefault, 2) \
    X(LLVMRelocDefault, 0) \
    X(LLVMCodeModelJITDefault, 1) \
    X(LLVMObjectFile, 1)
// clang-format on

struct LLVMOpaqueModule;
struct LLVMTarget;
struct LLVMOrcOpaqueLLJIT;
struct LLVMOrcOpaqueLLJITBuilder;
struct LLVMOrcOpaqueDefinitionGenerator;
struct LLVMOrcOpaqueSymbolStringPoolEntry;
struct LLVMOpaqueError;
