/* MultiWorker and ParameterServer, which differ only in whether a rank owns all rows or a shard. */
#include "kernels/kernel.h"
#include "strategies/mpi/mpi_cluster.h"

#include <stdlib.h>

enum { LARGEST_MESSAGE = 1 << 30 };

static void leave(struct cluster *cluster) {
    struct mpi_cluster *mpi = as_mpi(cluster);
    MPI_Comm_free(&mpi->results);
    MPI_Finalize();
    free_packs(mpi);
    free(mpi->reweighted);
    free(mpi->loss_weights[0]);
    free(mpi->loss_weights[1]);
    free(mpi);
}

static void broadcast(void *bytes, size_t count, size_t root) {
    for (size_t done = 0; done < count; done += LARGEST_MESSAGE)
        MPI_Bcast((char *)bytes + done, (int)min_size(count - done, LARGEST_MESSAGE), MPI_BYTE,
                  (int)root, MPI_COMM_WORLD);
}

static void largest(int *values, size_t count) {
    MPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
}

static void merge(float *values, size_t count) {
    MPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static size_t own_share(const struct mpi_cluster *mpi) {
    return mpi->program->settings.num_microbatches / mpi->cluster.size;
}

/* An output's microbatches lie end to end. */
static void share_outputs(struct cluster *cluster, const struct ginc_entry *entry,
                          const struct feed *microbatches) {
    const struct mpi_cluster *mpi = as_mpi(cluster);
    size_t share = own_share(mpi);
    int *starts = allocate(2 * cluster->size, sizeof(int)), *counts = starts + cluster->size;
    for (enum ginc_output kind = 0; kind < GINC_OUTPUT_KINDS; kind++) {
        const struct ginc_tensor *tensor = &mpi->program->tensors[entry->outputs[kind]];
        if (!microbatches->outputs[kind])
            continue;
        for (size_t rank = 0; rank < cluster->size; rank++) {
            starts[rank] = rank ? starts[rank - 1] + counts[rank - 1] : 0;
            counts[rank] = 0;
            for (size_t i = 0; i < share; i++)
                counts[rank] +=
                    (int)(microbatches[rank * share + i].counts[tensor->count] * tensor->cols);
        }
        MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_FLOAT, microbatches->outputs[kind], counts, starts,
                       MPI_FLOAT, MPI_COMM_WORLD);
    }
    free(starts);
}

static const struct {
    enum ginc_input weights;
    enum ginc_count count;
} losses[2] = {{GINC_LOSS_WEIGHTS, GINC_EXAMPLES}, {GINC_SCORED_WEIGHTS, GINC_SCORED}};

static bool attach(struct cluster *cluster, struct device *device, struct error *error) {
    struct mpi_cluster *mpi = as_mpi(cluster);
    mpi->device = device;
    if (mpi->program->settings.sums_rank_means) {
        mpi->reweighted = allocate(own_share(mpi), sizeof(struct feed));
        for (size_t kind = 0; kind < 2; kind++)
            mpi->loss_weights[kind] =
                allocate(own_share(mpi) * mpi->program->gradient.max_counts[losses[kind].count],
                         sizeof(float));
    }
    return mpi->exchange != exchange_gradient || plan_packs(mpi, error);
}

/* Returns the rank's microbatches, with weights that add up to 1 among themselves. */
static const struct feed *reweigh(struct mpi_cluster *mpi, const struct feed *own) {
    for (size_t i = 0; i < own_share(mpi); i++)
        mpi->reweighted[i] = own[i];
    for (size_t kind = 0; kind < 2; kind++) {
        const float *shares = own->inputs[losses[kind].weights];
        size_t count = 0;
        double total = 0;
        for (size_t i = 0; i < own_share(mpi); i++) {
            mpi->reweighted[i].inputs[losses[kind].weights] = mpi->loss_weights[kind] + count;
            count += own[i].counts[losses[kind].count];
        }
        for (size_t i = 0; i < count; i++)
            total += shares[i];
        for (size_t i = 0; i < count; i++)
            mpi->loss_weights[kind][i] = total > 0 ? (float)(shares[i] / total) : 0;
    }
    return mpi->reweighted;
}

static void gradient(struct cluster *cluster, const struct feed *microbatches) {
    struct mpi_cluster *mpi = as_mpi(cluster);
    const struct feed *own = microbatches + cluster->rank * own_share(mpi);
    fetch_weights(mpi, own);
    mpi->exchange(mpi, mpi->reweighted ? reweigh(mpi, own) : own);
    share_outputs(cluster, &mpi->program->gradient, microbatches);
}

static const struct cluster_ops ops = {
    .leave = leave,
    .broadcast = broadcast,
    .largest = largest,
    .share_outputs = share_outputs,
    .attach = attach,
    .gradient = gradient,
    .gather_weights = mpi_gather_weights,
    .gather_state = mpi_gather_state,
    .scatter_state = mpi_scatter_state,
};

static struct cluster *join(const struct ginc_program *program) {
    int provided, rank, size;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    struct mpi_cluster *mpi = allocate(1, sizeof *mpi);
    *mpi = (struct mpi_cluster){{&ops, (size_t)rank, (size_t)size},
                                program,
                                .exchange = exchange_gradient,
                                .is_whole = true};
    share_host(&mpi->cluster);
    MPI_Comm_dup(MPI_COMM_WORLD, &mpi->results);
    if (program->strategy == &ginc_parameter_server)
        mpi->cluster.shard = (struct shard){(size_t)rank, (size_t)size, merge};
    if (program->settings.num_microbatches % (size_t)size == 0) /* otherwise the job is refused */
        plan_branches(mpi);
    return &mpi->cluster;
}

const struct ginc_strategy ginc_multi_worker = {slots_alone, gradient_alone, join};
const struct ginc_strategy ginc_parameter_server = {slots_alone, gradient_alone, join};
