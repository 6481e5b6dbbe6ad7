/* Strategies and devices. */
#include "driver/build_config.h"
#include "library/library.h"

static bool prepare_one_device(struct experiment *experiment, struct object *strategy) {
    struct object *device = arg_object(strategy, "device");
    experiment->strategy_name = "one_device";
    return HOOKS(target, device)->prepare(experiment, device);
}

const struct configurable one_device = {
    .name = "OneDevice",
    .other_name = "auto",
    .type = TYPE_STRATEGY,
    .hooks = &(const struct target_hooks){prepare_one_device},
    .doc = "Trains in one process, on one device.",
    .params = (const struct param[]){{"device", TYPE_DEVICE, "@Cpu()", .doc = "The device."}, {0}},
};

static bool prepare_cpu(struct experiment *experiment, struct object *device) {
    bool uses_openblas = equal(arg_string(device, "gemm"), "openblas");
    experiment->device_name = "cpu";
    experiment->matmul_kernel = uses_openblas ? "matmul_openblas" : "matmul";
    return !uses_openblas || GINC_HAS_OPENBLAS ||
           diag_error_hint(experiment->diag, arg_span(device, "gemm"),
                           "install libopenblas-pthread-dev, and build ginc again",
                           "this ginc was built without OpenBLAS");
}

const struct configurable cpu = {
    .name = "Cpu",
    .type = TYPE_DEVICE,
    .hooks = &(const struct target_hooks){prepare_cpu},
    .doc = "This machine's cores.",
    .params =
        (const struct param[]){
            {"gemm", TYPE_STRING, "'ginc'", "ginc|openblas",
             .doc = "Whose matrix product to use. Only ginc's gives the same bits on every CPU."},
            {0},
        },
};
