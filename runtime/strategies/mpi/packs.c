/* What is settled before the first step: who sums which microbatches, and what travels together. */
#include "kernels/kernel.h"
#include "strategies/mpi/mpi_cluster.h"
#include "strategies/tree.h"

#include <limits.h>
#include <stdlib.h>

enum { FLOATS_IN_A_LINE = 16, LARGEST_PACK = 1 << 26 };

static void add_branches(struct mpi_cluster *mpi, size_t first, size_t count) {
    size_t share = mpi->program->settings.num_microbatches / mpi->cluster.size,
           rank = first / share;
    if (rank != (first + count - 1) / share) {
        add_branches(mpi, first, first_half(count));
        add_branches(mpi, first + first_half(count), count - first_half(count));
        return;
    }
    size_t slot = first % share ? mpi->branches.items[mpi->branches.count - 1].slot + 1 : 0;
    APPEND(mpi->branches,
           (struct branch){.first = first, .count = count, .rank = rank, .slot = slot});
    mpi->rounds = max_size(mpi->rounds, slot + 1);
    if (rank == mpi->cluster.rank)
        mpi->cluster.gradient_slots =
            max_size(mpi->cluster.gradient_slots, slot + slots_to_add_up(count));
}

void plan_branches(struct mpi_cluster *mpi) {
    const struct ginc_settings *settings = &mpi->program->settings;
    size_t share = settings->num_microbatches / mpi->cluster.size;
    if (!settings->uses_mpi_sum)
        add_branches(mpi, 0, settings->num_microbatches);
    for (size_t rank = 0; settings->uses_mpi_sum && rank < mpi->cluster.size; rank++)
        add_branches(mpi, rank * share, share);
}

void cut_at_owners(const struct mpi_cluster *mpi, const struct ginc_tensor *tensor,
                   const struct feed *feed, int *starts, int *counts) {
    for (struct shard shard = {0, mpi->cluster.size}; shard.index < shard.count; shard.index++) {
        struct row_range rows =
            feed ? owned_places(shard, tensor->rows, feed->distinct_tokens, feed->distinct_count)
                 : owned_rows(shard, tensor->rows);
        starts[shard.index] = (int)(rows.first * tensor->cols);
        counts[shard.index] = (int)((rows.end - rows.first) * tensor->cols);
    }
}

/* A weight's gradient, within a slot. */
struct place {
    const struct ginc_weight *weight;
    size_t first, size; /* in floats */
    size_t ready;
    bool is_vector;
};

typedef ARRAY(struct place) place_list;

static int compare_places(const void *left, const void *right) {
    const struct place *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

/* A later call may still read a gradient, so it is ready after the last that names it. */
static place_list list_places(const struct ginc_program *program,
                              const struct ginc_entry *gradient) {
    size_t *ready = allocate(program->tensor_count, sizeof *ready);
    for (size_t c = 0; c < gradient->call_count; c++)
        for (size_t i = 0; i < CALL_ARGUMENTS; i++)
            ready[call_argument(&gradient->calls[c], i)] = c + 1;
    place_list places = {0};
    for (const struct ginc_weight *weight = program->weights;
         weight < program->weights + program->weight_count; weight++) {
        const struct ginc_tensor *tensor = &program->tensors[weight->gradient];
        size_t rows = has_sparse_gradient(program, weight)
                          ? gradient->regions[tensor->count].max_rows
                          : tensor->rows;
        if (weight->gradient)
            APPEND(places, (struct place){.weight = weight,
                                          .first = tensor->offset / sizeof(float),
                                          .size = rows * tensor->cols,
                                          .ready = ready[weight->gradient],
                                          .is_vector = program->tensors[weight->value].rows == 1});
    }
    free(ready);
    if (places.items)
        qsort(places.items, places.count, sizeof *places.items, compare_places);
    return places;
}

static bool travels_alone(const struct mpi_cluster *mpi, const struct place *place) {
    return has_sparse_gradient(mpi->program, place->weight) ||
           (mpi->cluster.shard.count > 1 && !place->is_vector);
}

/* Cuts adjacent gradients into packs of equal size, ignoring where each tensor ends. */
static void add_run(struct mpi_cluster *mpi, const struct place *run, const struct place *end) {
    size_t wanted =
        round_up(divide_up(mpi->program->settings.bytes_per_pack, sizeof(float)), FLOATS_IN_A_LINE);
    size_t limit = wanted && wanted < LARGEST_PACK ? wanted : LARGEST_PACK;
    size_t last = end[-1].first + end[-1].size;
    for (size_t first = run->first; first < last; first += limit) {
        while (run + 1 < end && run[1].first <= first)
            run++;
        struct pack pack = {.tensor = run->weight->gradient,
                            .skipped = first - run->first,
                            .size = min_size(limit, last - first)};
        for (const struct place *place = run; place < end && place->first < first + pack.size;
             place++)
            pack.ready = max_size(pack.ready, place->ready);
        APPEND(mpi->packs, pack);
    }
}

static int compare_packs(const void *left, const void *right) {
    const struct pack *a = left, *b = right;
    if (a->ready != b->ready)
        return a->ready > b->ready ? 1 : -1;
    if (a->tensor != b->tensor)
        return a->tensor > b->tensor ? 1 : -1;
    return (a->skipped > b->skipped) - (a->skipped < b->skipped);
}

/* One rank may own all the rows of a sparse gradient, so buffers are sized for that. Pages that are
 * never written cost no memory. */
static bool allocate_buffers(const struct mpi_cluster *mpi, struct pack *pack,
                             struct error *error) {
    const struct ginc_tensor *tensor =
        &mpi->program->tensors[pack->weight ? pack->weight->value : 0];
    size_t ranks = mpi->cluster.size, stretch = divide_up(pack->size, ranks) + FLOATS_IN_A_LINE;
    if (pack->weight)
        stretch = min_size(pack->size, divide_up(tensor->rows, ranks) * tensor->cols);
    if (max_size(stretch * mpi->branches.count, tensor->rows * tensor->cols) > INT_MAX)
        return fail(error, "'%s' is past MPI's limit of 2^31 elements",
                    mpi->program->tensors[pack->tensor].name);
    pack->starts = allocate(ranks, sizeof(int));
    pack->counts = allocate(ranks, sizeof(int));
    pack->exchanges = allocate(3 * ranks * mpi->rounds, sizeof(int));
    pack->received = allocate(stretch * mpi->branches.count, sizeof(float));
    pack->requests = allocate(mpi->rounds, sizeof(MPI_Request));
    return true;
}

bool plan_packs(struct mpi_cluster *mpi, struct error *error) {
    const struct ginc_entry *gradient = mpi->device->entries.gradient;
    place_list places = list_places(mpi->program, gradient);
    mpi->is_pause = allocate(gradient->call_count + 1, sizeof(bool));
    for (size_t i = 0; i < places.count; i++)
        mpi->is_pause[places.items[i].ready] = true;
    for (size_t i = 0, end; i < places.count; i = end) {
        const struct place *place = &places.items[i];
        end = i + 1;
        if (travels_alone(mpi, place)) {
            APPEND(mpi->packs, (struct pack){.tensor = place->weight->gradient,

                                             .size = place->size,
                                             .weight = place->weight,
                                             .ready = place->ready});
            continue;
        }
        while (end < places.count && !travels_alone(mpi, &places.items[end]) &&
               places.items[end].is_vector == place->is_vector)
            end++;
        add_run(mpi, place, places.items + end);
    }
    free(places.items);
    if (!mpi->packs.items)
        return true;
    qsort(mpi->packs.items, mpi->packs.count, sizeof(struct pack), compare_packs);
    bool ok = true;
    for (size_t i = 0; ok && i < mpi->packs.count; i++)
        ok = allocate_buffers(mpi, &mpi->packs.items[i], error);
    return ok;
}

void free_packs(struct mpi_cluster *mpi) {
    for (size_t i = 0; i < mpi->packs.count; i++) {
        struct pack *pack = &mpi->packs.items[i];
        free(pack->starts);
        free(pack->counts);
        free(pack->exchanges);
        free(pack->received);
        free(pack->requests);
    }
    free(mpi->packs.items);
    free(mpi->branches.items);
    free(mpi->is_pause);
}
