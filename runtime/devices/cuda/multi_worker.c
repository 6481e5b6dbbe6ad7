/* MultiWorker on GPUs. MPI starts and steers the ranks, and NCCL carries the gradients. */
#include "devices/cuda/gpus.h"
#include "strategies/mpi/mpi_cluster.h"

#include <stdio.h>
#include <stdlib.h>

/* The ranks first agree that none has failed, or the rest would wait in NCCL for ever. */
static void exchange(struct mpi_cluster *mpi, const struct feed *own) {
    struct error kept_by_the_device;
    struct gpus *gpus = as_gpus(mpi->device);
    share_out_gradients(gpus, own, mpi->program->settings.num_microbatches / mpi->cluster.size);
    int has_failed = !ginc_gpu.finish(mpi->device, &kept_by_the_device);
    mpi->cluster.ops->largest(&has_failed, 1);
    if (has_failed)
        return;
    sum_across_gpus(gpus, &mpi->cluster);
    if (first_failure(
            gpus)) { /* the others are in NCCL by now, and only the launcher can end them */
        fprintf(stderr, "error: rank %zu: %s\n", mpi->cluster.rank, first_failure(gpus)->text);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
}

static struct cluster *join(const struct ginc_program *program) {
    struct cluster *cluster = ginc_multi_worker.join(program);
    as_mpi(cluster)->exchange = exchange;
    return cluster;
}

const struct ginc_strategy ginc_gpu_multi_worker = {slots_alone, mirrored_gradient, join};
