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

static bool prepare_cluster(struct experiment *experiment, struct object *strategy,
                            const char *name) {
    bool ok = prepare_one_device(experiment, strategy);
    experiment->strategy_name = name;
    experiment->uses_mpi = true;
    experiment->settings.sums_rank_means = !arg_int(strategy, "scale_loss");
    if (!GINC_HAS_MPI)
        return diag_error_hint(experiment->diag, arg_span(experiment->train, "strategy"),
                               "install libopenmpi-dev and openmpi-bin, and build ginc again",
                               "this ginc was built without MPI");
    if (experiment->settings.num_microbatches == 1)
        diag_warning(experiment->diag, arg_span(experiment->train, "strategy"),
                     "set train.num_microbatches to a multiple of the number of ranks",
                     "ranks share out the microbatches, so this program can use only one");
    return ok;
}

static bool prepare_multi_worker(struct experiment *experiment, struct object *strategy) {
    experiment->settings.bytes_per_pack = arg_size(strategy, "allreduce_bytes_per_pack");
    experiment->settings.uses_mpi_sum = equal(arg_string(strategy, "all_reduce_alg"), "mpi");
    return prepare_cluster(experiment, strategy, "multi_worker");
}

// clang-format off
#define CLUSTER_PARAMS                                                                             \
    {"device", TYPE_DEVICE, "@Cpu()", .doc = "Each rank's device."},                               \
    {"scale_loss", TYPE_BOOL, "True",                                                              \
     .doc = "False adds up the ranks' mean gradients, as Model Garden does. The weights then "     \
            "depend on the number of ranks."}
// clang-format on

const struct configurable multi_worker = {
    .name = "MultiWorker",
    .other_name = "multi_worker_mirrored",
    .type = TYPE_STRATEGY,
    .hooks = &(const struct target_hooks){prepare_multi_worker},
    .doc = "MPI ranks share out each batch, and all make the same update.",
    .params =
        (const struct param[]){
            CLUSTER_PARAMS,
            {"allreduce_bytes_per_pack", TYPE_INT, "4194304", "[0, inf)",
             .doc = "Gradients travel in packs of this size, each as soon as it is ready. 0 is no "
                    "limit. It changes no result."},
            {"all_reduce_alg", TYPE_STRING, "'ordered'", "ordered|mpi",
             .doc = "ginc's sum in a fixed order, or MPI's own, whose bits depend on the ranks and "
                    "the library."},
            {0},
        },
};

static bool prepare_parameter_server(struct experiment *experiment, struct object *strategy) {
    return prepare_cluster(experiment, strategy, "parameter_server");
}

const struct configurable parameter_server = {
    .name = "ParameterServer",
    .type = TYPE_STRATEGY,
    .hooks = &(const struct target_hooks){prepare_parameter_server},
    .doc = "MPI ranks share out each batch, and each keeps the optimizer's state for some rows of "
           "every matrix, and updates those. It is synchronous.",
    .params = (const struct param[]){CLUSTER_PARAMS, {0}},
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
