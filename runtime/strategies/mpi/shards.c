/* Under ParameterServer, only a row's owner has its state and its current value. The other ranks
 * fetch what a step reads: every matrix, but only the batch's rows of an embedding. */
#include "strategies/mpi/mpi_cluster.h"

#include <string.h>

static bool is_sharded(const struct mpi_cluster *mpi, const struct ginc_tensor *tensor) {
    return mpi->cluster.shard.count > 1 && tensor->rows > 1;
}

/* The rows travel in the table's sparse gradient, which has their shape and is not in use yet. */
static void copy_listed_rows(const struct mpi_cluster *mpi, const struct pack *pack,
                             const struct feed *feed, struct row_range places, bool is_incoming) {
    struct device *device = mpi->device;
    float *table = device->ops->locate(device, pack->weight->value, 0),
          *list = device->ops->locate(device, pack->tensor, 0);
    size_t cols = mpi->program->tensors[pack->tensor].cols;
    for (size_t i = places.first; i < places.end; i++) {
        float *row = table + (size_t)feed->distinct_tokens[i] * cols, *listed = list + i * cols;
        memcpy(is_incoming ? row : listed, is_incoming ? listed : row, cols * sizeof(float));
    }
}

/* With no feed, every row. */
static void gather_rows(struct mpi_cluster *mpi, const struct feed *feed) {
    const struct ginc_program *program = mpi->program;
    struct pack *packs = mpi->packs.items, *end = packs + mpi->packs.count;
    size_t listed = feed ? feed->distinct_count : 0;
    for (struct pack *pack = packs; pack < end; pack++) {
        if (!pack->weight)
            continue;
        const struct ginc_tensor *tensor = &program->tensors[pack->weight->value];
        bool is_list = feed && has_sparse_gradient(program, pack->weight);
        cut_at_owners(mpi, tensor, is_list ? feed : NULL, pack->starts, pack->counts);
        if (is_list)
            copy_listed_rows(
                mpi, pack, feed,
                owned_places(mpi->cluster.shard, tensor->rows, feed->distinct_tokens, listed),
                false);
        float *rows =
            mpi->device->ops->locate(mpi->device, is_list ? pack->tensor : pack->weight->value, 0);
        MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_FLOAT, rows, pack->counts, pack->starts, MPI_FLOAT,
                        mpi->results, pack->requests);
    }
    for (struct pack *pack = packs; pack < end; pack++) {
        if (!pack->weight)
            continue;
        MPI_Wait(pack->requests, MPI_STATUS_IGNORE);
        if (feed && has_sparse_gradient(program, pack->weight))
            copy_listed_rows(mpi, pack, feed, (struct row_range){0, listed}, true);
    }
}

static void catch_up_and_gather(struct mpi_cluster *mpi, const struct feed *feed) {
    struct error reported_later;
    mpi->device->ops->catch_up(mpi->device, feed);
    mpi->device->ops->finish(mpi->device, &reported_later);
    gather_rows(mpi, feed);
}

void fetch_weights(struct mpi_cluster *mpi, const struct feed *feed) {
    if (mpi->cluster.shard.count > 1 && !mpi->is_whole)
        catch_up_and_gather(mpi, feed);
    mpi->is_whole = false;
}

void mpi_gather_weights(struct cluster *cluster) {
    struct mpi_cluster *mpi = as_mpi(cluster);
    if (cluster->shard.count > 1 && !mpi->is_whole)
        catch_up_and_gather(mpi, NULL);
    mpi->is_whole = true;
}

/* Returns this rank's rows of the state. Every rank's start and count go in the first pack, whose
 * lists are unused between steps. */
static float *cut_state(struct mpi_cluster *mpi, ginc_id id, const struct pack **cut) {
    *cut = mpi->packs.items;
    cut_at_owners(mpi, &mpi->program->tensors[id], NULL, (*cut)->starts, (*cut)->counts);
    return mpi->device->ops->locate(mpi->device, id, 0) + (*cut)->starts[mpi->cluster.rank];
}

bool mpi_gather_state(struct cluster *cluster, ginc_id id, float *whole, struct error *error) {
    struct mpi_cluster *mpi = as_mpi(cluster);
    const struct ginc_tensor *tensor = &mpi->program->tensors[id];
    if (!is_sharded(mpi, tensor))
        return cluster->rank > 0 ||
               mpi->device->ops->read(mpi->device, id, (struct row_range){0, tensor->rows}, whole,
                                      error);
    const struct pack *cut;
    const float *own = cut_state(mpi, id, &cut);
    MPI_Gatherv(own, cut->counts[cluster->rank], MPI_FLOAT, whole, cut->counts, cut->starts,
                MPI_FLOAT, 0, MPI_COMM_WORLD);
    return true;
}

void mpi_scatter_state(struct cluster *cluster, ginc_id id, const float *whole) {
    struct mpi_cluster *mpi = as_mpi(cluster);
    const struct ginc_tensor *tensor = &mpi->program->tensors[id];
    if (!is_sharded(mpi, tensor)) {
        struct error reported_later;
        if (cluster->rank == 0)
            mpi->device->ops->write(mpi->device, id, (struct row_range){0, tensor->rows}, whole,
                                    &reported_later);
        broadcast_tensor(cluster, mpi->device, id);
        return;
    }
    const struct pack *cut;
    float *own = cut_state(mpi, id, &cut);
    MPI_Scatterv(whole, cut->counts, cut->starts, MPI_FLOAT, own, cut->counts[cluster->rank],
                 MPI_FLOAT, 0, MPI_COMM_WORLD);
}
