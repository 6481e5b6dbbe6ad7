/* llvm_text.h: the parts of the LLVM IR. Users' text enters it only as escaped bytes, or as a
 * comment with no line break. */
#pragma once

#include "targets/c/text.h"
#include "targets/printer.h"

struct llvm_names {
    struct namer globals;
    struct map loops; /* by the loop's own address */
};

#define LLVM_LOOP_TYPE "void (i8**, i64*)"

/* llvm_loops.c: the routines and the loops, whose names it records. */
const char *print_llvm_functions(const struct loop_program *program, struct llvm_names *names);

/* llvm_data.c: @program, and all that it points to. */
const char *print_llvm_data(const struct printed_program *program, struct llvm_names *names,
                            const char *compiler);
