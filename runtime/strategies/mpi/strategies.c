/* MultiWorker and ParameterServer, which differ only in whether a rank owns all rows or a shard. */
#include "kernels/kernel.h"
#include "strategies/mpi/mpi_cluster.h"

#include <stdlib.h>

enum { LARGEST_MESSAGE = 1 << 30 };

static size_t own_share(const struct mpi_cluster *mpi) {
    return mpi->program->settings.num_microbatches / mpi->cluster.size;
}

static void leave(struct cluster *cluster) {
    struct mpi_cluster *mpi = as_mpi(cluster);
    MPI_Comm_free(&mpi->results);
    MPI_Finalize();
    free_packs(mpi);
    feed_destroy(&mpi->without_outputs);
    for (size_t i = 0; mpi->reweighted && i < own_share(mpi); i++)
        feed_destroy(&mpi->reweighted[i]);
    for (size_t i = 0; mpi->loss_weights && i < mpi->program->loss_count; i++)
        free(mpi->loss_weights[i]);
    free(mpi->reweighted);
    free(mpi->loss_weights);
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

/* An output's microbatches lie end to end. */
static void share_outputs(struct cluster *cluster, const struct ginc_entry *entry,
                          const struct feed *microbatches) {
    const struct mpi_cluster *mpi = as_mpi(cluster);
    size_t share = own_share(mpi);
    int *starts = allocate(2 * cluster->size, sizeof(int)), *counts = starts + cluster->size;
    for (size_t w = 0; w < entry->write_count; w++) {
        uint32_t output = entry->writes[w].output;
        const struct ginc_port *port = &mpi->program->outputs[output];
        if (!microbatches->outputs[output])
            continue;
        for (size_t rank = 0; rank < cluster->size; rank++) {
            starts[rank] = rank ? starts[rank - 1] + counts[rank - 1] : 0;
            counts[rank] = 0;
            for (size_t i = 0; i < share; i++)
                counts[rank] +=
                    (int)(microbatches[rank * share + i].counts[port->dim] * port->cols);
        }
        MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_FLOAT, microbatches->outputs[output], counts, starts,
                       MPI_FLOAT, MPI_COMM_WORLD);
    }
    free(starts);
}

static void allocate_reweighted(struct mpi_cluster *mpi) {
    const struct ginc_program *program = mpi->program;
    const struct ginc_entry *entry = mpi->device->entries.gradient;
    mpi->reweighted = allocate(own_share(mpi), sizeof(struct feed));
    for (size_t i = 0; i < own_share(mpi); i++)
        mpi->reweighted[i] = feed_create(program);
    mpi->loss_weights = allocate(program->loss_count, sizeof(float *));
    for (size_t i = 0; i < program->loss_count; i++) {
        uint32_t input = program->losses[i].weights;
        size_t rows = own_share(mpi) * entry->regions[program->inputs[input].dim].max_rows;
        mpi->loss_weights[i] = entry_reads(entry, input) ? allocate(rows, sizeof(float)) : NULL;
    }
}

static bool attach(struct cluster *cluster, struct device *device, struct error *error) {
    struct mpi_cluster *mpi = as_mpi(cluster);
    mpi->device = device;
    mpi->without_outputs = feed_create(mpi->program);
    if (mpi->program->settings.sums_rank_means)
        allocate_reweighted(mpi);
    return mpi->exchange != exchange_gradient || plan_packs(mpi, error);
}

/* Makes one loss's weights add up to 1 over this rank's microbatches, which lie end to end. */
static void reweight_loss(struct mpi_cluster *mpi, const struct feed *own, size_t loss) {
    uint32_t input = mpi->program->losses[loss].weights;
    const float *shares = own->inputs[input];
    float *weights = mpi->loss_weights[loss];
    size_t count = 0;
    double total = 0;
    for (size_t i = 0; i < own_share(mpi); i++) {
        mpi->reweighted[i].inputs[input] = weights + count;
        count += own[i].counts[mpi->program->inputs[input].dim];
    }
    for (size_t i = 0; i < count; i++)
        total += shares[i];
    for (size_t i = 0; i < count; i++)
        weights[i] = total > 0 ? (float)(shares[i] / total) : 0;
}

static const struct feed *reweight(struct mpi_cluster *mpi, const struct feed *own) {
    for (size_t i = 0; i < own_share(mpi); i++)
        feed_copy(mpi->program, &mpi->reweighted[i], &own[i]);
    for (size_t loss = 0; loss < mpi->program->loss_count; loss++)
        if (mpi->loss_weights[loss])
            reweight_loss(mpi, own, loss);
    return mpi->reweighted;
}

static void gradient(struct cluster *cluster, const struct feed *microbatches) {
    struct mpi_cluster *mpi = as_mpi(cluster);
    const struct feed *own = microbatches + cluster->rank * own_share(mpi);
    fetch_weights(mpi, own);
    mpi->exchange(mpi, mpi->reweighted ? reweight(mpi, own) : own);
    share_outputs(cluster, mpi->device->entries.gradient, microbatches);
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
    *mpi =
        (struct mpi_cluster){.cluster = {.ops = &ops, .rank = (size_t)rank, .size = (size_t)size},
                             .program = program,
                             .exchange = exchange_gradient,
                             .is_whole = true};
    share_host(&mpi->cluster);
    MPI_Comm_dup(MPI_COMM_WORLD, &mpi->results);
    if (program->strategy == &ginc_parameter_server)
        mpi->cluster.shard =
            (struct shard){.index = (size_t)rank, .count = (size_t)size, .merge = merge};
    if (program->settings.num_microbatches % (size_t)size == 0) /* otherwise the job is refused */
        plan_branches(mpi);
    return &mpi->cluster;
}

const struct ginc_strategy ginc_multi_worker = {
    .gradient_slots = slots_alone, .gradient = gradient_alone, .join = join};
const struct ginc_strategy ginc_parameter_server = {
    .gradient_slots = slots_alone, .gradient = gradient_alone, .join = join};
