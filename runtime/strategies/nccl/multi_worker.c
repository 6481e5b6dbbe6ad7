/* MultiWorker on GPUs. MPI starts and steers the ranks, and NCCL carries the gradients. */
#include "strategies/mpi/mpi_cluster.h"
#include "strategies/nccl/mirrored.h"
#include "strategies/tree.h"

#include <stdio.h>
#include <stdlib.h>

/* The other ranks wait in NCCL, and only the launcher can end them. */
static void end_job(const struct error *error) {
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    fprintf(stderr, "error: rank %d: %s\n", rank, error->text);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

static void exchange(struct mpi_cluster *mpi, const struct feed *own) {
    struct gpus *gpus = as_gpus(mpi->device);
    gradient_across_gpus(gpus, own, mpi->program->settings.num_microbatches / mpi->cluster.size,
                         &mpi->cluster, end_job);
    struct error error;
    if (first_failure(gpus))
        end_job(first_failure(gpus));
    if (!ginc_gpu.finish(mpi->device, &error)) /* the ranks share their losses next */
        end_job(&error);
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
