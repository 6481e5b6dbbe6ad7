/* MultiWorker on GPUs. MPI starts and steers the ranks, and NCCL carries the gradients. */
#include "strategies/mpi/mpi_cluster.h"
#include "strategies/nccl/mirrored.h"
#include "strategies/tree.h"

#include <stdio.h>
#include <stdlib.h>

/* The other ranks are in NCCL by now, and only the launcher can end them. */
static void end_job(const struct error *error) {
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    fprintf(stderr, "error: rank %d: %s\n", rank, error->text);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

/* The ranks first agree that none has failed, or the rest would wait in NCCL for ever. */
static void exchange(struct mpi_cluster *mpi, const struct feed *own) {
    struct error kept_by_the_device;
    struct gpus *gpus = as_gpus(mpi->device);
    share_out_gradients(gpus, own, mpi->program->settings.num_microbatches / mpi->cluster.size);
    int has_failed = !ginc_gpu.finish(mpi->device, &kept_by_the_device);
    mpi->cluster.ops->largest(&has_failed, 1);
    if (has_failed)
        return;
    sum_across_gpus(gpus, &mpi->cluster, end_job);
    if (first_failure(gpus))
        end_job(first_failure(gpus));
}

static struct cluster *join(const struct ginc_program *program) {
    struct cluster *cluster = ginc_multi_worker.join(program);
    const struct ginc_settings *settings = &program->settings;
    as_mpi(cluster)->exchange = exchange;
    cluster->gradient_slots =
        slots_to_add_up(settings->num_microbatches / (settings->num_gpus * cluster->size));
    return cluster;
}

const struct ginc_strategy ginc_gpu_multi_worker = {
    .gradient_slots = mirrored_slots, .gradient = mirrored_gradient, .join = join};
