#include "targets/llvm/jit.h"

#include <string.h>

#define AS_ENUMERATOR(name, value) name = value,
enum { LLVM_CONSTANTS(AS_ENUMERATOR) };

/* The loops come in the form that the vectoriser wants, so the rest of -O2 would only cost time. */
static const char passes[] = "always-inline,function(early-cse,loop-mssa(licm),loop-vectorize,"
                             "early-cse,simplifycfg,loop-mssa(licm))";

/* LLVM fails in two ways: with a message, or with an error object. These report and free them. */
static bool check_message(const struct jit *jit, const char *task, bool has_failed,
                          char **message) {
    if (has_failed)
        diag_error(jit->diag, (struct span){0}, "%s could not %s: %.500s", jit->llvm->file_name,
                   task, *message);
    jit->llvm->LLVMDisposeMessage(*message);
    *message = NULL;
    return !has_failed;
}

static bool check(const struct jit *jit, const char *task, struct LLVMOpaqueError *error) {
    if (!error)
        return true;
    char *message = jit->llvm->LLVMGetErrorMessage(error);
    diag_error(jit->diag, (struct span){0}, "%s could not %s: %.500s", jit->llvm->file_name, task,
               message);
    jit->llvm->LLVMDisposeErrorMessage(message);
    return false;
}

/* The context owns the module. */
static struct LLVMOpaqueModule *parse(const struct jit *jit, struct LLVMOpaqueContext *context,
                                      const char *ir) {
    const struct llvm *llvm = jit->llvm;
    struct LLVMOpaqueMemoryBuffer *text =
        llvm->LLVMCreateMemoryBufferWithMemoryRange(ir, strlen(ir), "program", true);
    struct LLVMOpaqueModule *module;
    char *message = NULL;
    bool ok =
        check_message(jit, "read the program",
                      llvm->LLVMParseIRInContext(context, text, &module, &message), &message) &&
        check_message(jit, "accept the program",
                      llvm->LLVMVerifyModule(module, LLVMReturnStatusAction, &message), &message);
    return ok ? module : NULL;
}

/* For this host. Each function's attributes add the instructions of its --march level. */
static struct LLVMOpaqueTargetMachine *aim_at_host(const struct jit *jit,
                                                   struct LLVMOpaqueModule *module) {
    const struct llvm *llvm = jit->llvm;
    char *triple = llvm->LLVMGetDefaultTargetTriple(), *message = NULL;
    struct LLVMTarget *target;
    struct LLVMOpaqueTargetMachine *machine = NULL;
    if (check_message(jit, "target this machine",
                      llvm->LLVMGetTargetFromTriple(triple, &target, &message), &message)) {
        machine = llvm->LLVMCreateTargetMachine(target, triple, "", "", LLVMCodeGenLevelDefault,
                                                LLVMRelocDefault, LLVMCodeModelJITDefault);
        struct LLVMOpaqueTargetData *layout = llvm->LLVMCreateTargetDataLayout(machine);
        llvm->LLVMSetTarget(module, triple);
        llvm->LLVMSetModuleDataLayout(module, layout);
        llvm->LLVMDisposeTargetData(layout);
    }
    llvm->LLVMDisposeMessage(triple);
    return machine;
}

/* Without the machine, the optimiser knows of no vectors. */
static struct LLVMOpaqueMemoryBuffer *make_object(const struct jit *jit,
                                                  struct LLVMOpaqueModule *module,
                                                  struct LLVMOpaqueTargetMachine *machine) {
    const struct llvm *llvm = jit->llvm;
    struct LLVMOpaquePassBuilderOptions *options = llvm->LLVMCreatePassBuilderOptions();
    struct LLVMOpaqueMemoryBuffer *object;
    char *message = NULL;
    bool ok =
        check(jit, "optimise the program", llvm->LLVMRunPasses(module, passes, machine, options)) &&
        check_message(jit, "generate code",
                      llvm->LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMObjectFile,
                                                                &message, &object),
                      &message);
    llvm->LLVMDisposePassBuilderOptions(options);
    return ok ? object : NULL;
}

static bool start_engine(struct jit *jit) {
    const struct llvm *llvm = jit->llvm;
    struct LLVMOrcOpaqueDefinitionGenerator *process;
    if (!check(jit, "start its JIT", llvm->LLVMOrcCreateLLJIT(&jit->engine, NULL)) ||
        !check(jit, "search this process",
               llvm->LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(&process, 0, NULL, NULL)))
        return false;
    llvm->LLVMOrcJITDylibAddGenerator(llvm->LLVMOrcLLJITGetMainJITDylib(jit->engine), process);
    return true;
}

/* Takes the object. */
static bool link_object(struct jit *jit, struct LLVMOpaqueMemoryBuffer *object) {
    const struct llvm *llvm = jit->llvm;
    struct LLVMOrcOpaqueJITDylib *library = llvm->LLVMOrcLLJITGetMainJITDylib(jit->engine);
    uint64_t address = 0;
    bool ok =
        check(jit, "load the program",
              llvm->LLVMOrcLLJITAddObjectFile(jit->engine, library, object)) &&
        check(jit, "link the program", llvm->LLVMOrcLLJITLookup(jit->engine, &address, "main"));
    memcpy(&jit->main, &address, sizeof address);
    return ok;
}

bool jit_compile(struct jit *jit, const char *ir) {
    const struct llvm *llvm = jit->llvm;
    struct LLVMOpaqueContext *context = llvm->LLVMContextCreate();
    struct LLVMOpaqueModule *module = start_engine(jit) ? parse(jit, context, ir) : NULL;
    struct LLVMOpaqueTargetMachine *machine = module ? aim_at_host(jit, module) : NULL;
    struct LLVMOpaqueMemoryBuffer *object = machine ? make_object(jit, module, machine) : NULL;
    if (machine)
        llvm->LLVMDisposeTargetMachine(machine);
    llvm->LLVMContextDispose(context);
    return object && link_object(jit, object);
}

void jit_close(struct jit *jit) {
    if (jit->engine)
        check(jit, "stop its JIT", jit->llvm->LLVMOrcDisposeLLJIT(jit->engine));
}
