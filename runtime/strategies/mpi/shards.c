/* Under ParameterServer a row's owner has its only state, and its only current value. The others
 * fetch what a step reads: every matrix, but of an embedding only the batch's rows. */
#include "strategies/mpi/mpi_cluster.h"

#include <string.h>

static bool is_sharded(const struct mpi_cluster *mpi, const struct ginc_tensor *tensor) {
    return mpi->cluster.shard.count > 1 && tensor->rows > 1;
}

/* The list's own gradient is not in use yet, so the rows travel there. */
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
    size_t listed = feed ? feed->counts[GINC_DISTINCT_TOKENS] : 0;
    for (struct pack *pack = packs; pack < end; pack++) {
        if (!pack->weight)
            continue;
        const struct ginc_tensor *tensor = &program->tensors[pack->weight->value];
        bool is_list = feed && is_row_list(program, pack->weight);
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
        if (feed && is_row_list(program, pack->weight))
            copy_listed_rows(mpi, pack, feed, (struct row_range){0, listed}, true);
    }
}

void fetch_weights(struct mpi_cluster *mpi, const struct feed *feed) {
    struct error ignored;
    if (mpi->cluster.shard.count > 1 && !mpi->is_whole) {
        mpi->device->ops->catch_up(mpi->device, feed);
        mpi->device->ops->finish(mpi->device, &ignored);
        gather_rows(mpi, feed);
    }
    mpi->is_whole = false;
}

void mpi_gather_weights(struct cluster *cluster) {
    struct mpi_cluster *mpi = as_mpi(cluster);
    if (cluster->shard.count > 1 && !mpi->is_whole) {
        mpi->device->ops->memory(mpi->device, GINC_WEIGHTS);
        gather_rows(mpi, NULL);
    }
    mpi->is_whole = true;
}

/* Between steps any pack's lists are free to hold the cut. Returns this rank's own rows. */
static float *cut_state(struct mpi_cluster *mpi, ginc_id id, const struct pack **cut) {
    *cut = mpi->packs.items;
    cut_at_owners(mpi, &mpi->program->tensors[id], NULL, (*cut)->starts, (*cut)->counts);
    return mpi->device->ops->locate(mpi->device, id, 0) + (*cut)->starts[mpi->cluster.rank];
}

static size_t bytes_of(const struct ginc_tensor *tensor) {
    return tensor->rows * tensor->cols * sizeof(float);
}

void mpi_gather_state(struct cluster *cluster, ginc_id id, float *whole) {
    struct mpi_cluster *mpi = as_mpi(cluster);
    const struct ginc_tensor *tensor = &mpi->program->tensors[id];
    const struct pack *cut;
    if (is_sharded(mpi, tensor)) {
        const float *own = cut_state(mpi, id, &cut);
        MPI_Gatherv(own, cut->counts[cluster->rank], MPI_FLOAT, whole, cut->counts, cut->starts,
                    MPI_FLOAT, 0, MPI_COMM_WORLD);
    } else if (cluster->rank == 0) {
        memcpy(whole, mpi->device->ops->locate(mpi->device, id, 0), bytes_of(tensor));
    }
}

void mpi_scatter_state(struct cluster *cluster, ginc_id id, const float *whole) {
    struct mpi_cluster *mpi = as_mpi(cluster);
    const struct ginc_tensor *tensor = &mpi->program->tensors[id];
    const struct pack *cut;
    if (is_sharded(mpi, tensor)) {
        float *own = cut_state(mpi, id, &cut);
        MPI_Scatterv(whole, cut->counts, cut->starts, MPI_FLOAT, own, cut->counts[cluster->rank],
                     MPI_FLOAT, 0, MPI_COMM_WORLD);
        return;
    }
    float *own = mpi->device->ops->locate(mpi->device, id, 0);
    if (cluster->rank == 0)
        memcpy(own, whole, bytes_of(tensor));
    cluster->ops->broadcast(own, bytes_of(tensor), 0);
}
