/* Prints the name of each elementwise op, so that a test can tell whether it has met them all. */
#include "ops/ops.h"

#include <stdio.h>

int main(void) {
    for (const struct op *const *op = elementwise_ops; *op; op++)
        puts((*op)->name);
    return 0;
}
