/* Prints the name of each elementwise op, so that a test can tell whether it has met them all. */
#include "ops/ops.h"

#include <stdio.h>

int main(void) {
    for (size_t i = 0; op_lists[i]; i++)
        for (const struct op *const *op = op_lists[i]; *op; op++)
            if ((*op)->kind == OP_ELEMENTWISE)
                puts((*op)->name);
    return 0;
}
