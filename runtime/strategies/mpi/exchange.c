/* Adding up the ranks' gradients. A pack leaves as soon as the last backward pass has finished it.
 * Each rank gets one stretch of it from all the others, adds those in the order of the tree, and
 * hands the sum round, unless it alone will use it. So a rank sends less than twice the gradient.
 */
#include "devices/profile.h"
#include "kernels/kernel.h"
#include "strategies/mpi/mpi_cluster.h"
#include "strategies/tree.h"
#include "support/machine.h"

#include <string.h>

struct exchange {
    struct mpi_cluster *mpi;
    const struct feed *feed;
    const struct branch *own; /* the rank's last */
    size_t sent, summed;      /* packs */
};

static float *pack_in(const struct mpi_cluster *mpi, const struct pack *pack, size_t slot) {
    return mpi->device->ops->locate(mpi->device, pack->tensor, slot) + pack->skipped;
}

/* A failed check stays with the device, and is reported at the end of the step. */
static void finish(struct device *device) {
    struct error ignored;
    device->ops->finish(device, &ignored);
}

static size_t size_now(const struct exchange *x, const struct pack *pack) {
    const struct ginc_program *program = x->mpi->program;
    return pack->weight && has_sparse_gradient(program, pack->weight)
               ? x->feed->distinct_count * program->tensors[pack->tensor].cols
               : pack->size;
}

static bool stays_with_owners(const struct mpi_cluster *mpi, const struct pack *pack) {
    return pack->weight && mpi->cluster.shard.count > 1;
}

static void cut_into_stretches(const struct exchange *x, struct pack *pack) {
    const struct ginc_program *program = x->mpi->program;
    size_t ranks = x->mpi->cluster.size, size = size_now(x, pack);
    if (stays_with_owners(x->mpi, pack)) {
        cut_at_owners(x->mpi, &program->tensors[pack->weight->value],
                      has_sparse_gradient(program, pack->weight) ? x->feed : NULL, pack->starts,
                      pack->counts);
        return;
    }
    for (size_t rank = 0; rank < ranks; rank++) {
        pack->starts[rank] = (int)part_start(size, 1, ranks, rank);
        pack->counts[rank] = (int)part_start(size, 1, ranks, rank + 1) - pack->starts[rank];
    }
}

/* In round n, each rank with more than n branches sends the one in slot n: to each other rank, that
 * rank's stretch of it. */
static void send_round(const struct exchange *x, struct pack *pack, size_t round) {
    const struct mpi_cluster *mpi = x->mpi;
    size_t ranks = mpi->cluster.size, own = mpi->cluster.rank;
    int *sent = pack->exchanges + 3 * ranks * round, *taken = sent + ranks, *places = taken + ranks;
    bool sends = round <= x->own->slot;
    for (size_t rank = 0; rank < ranks; rank++)
        sent[rank] = sends && rank != own ? pack->counts[rank] : 0;
    for (size_t i = 0; i < mpi->branches.count; i++) {
        struct branch branch = mpi->branches.items[i];
        if (branch.slot == round && branch.rank != own) {
            taken[branch.rank] = pack->counts[own];
            places[branch.rank] = (int)i * pack->counts[own];
        }
    }
    MPI_Ialltoallv(pack_in(mpi, pack, sends ? round : 0), sent, pack->starts, MPI_FLOAT,
                   pack->received, taken, places, MPI_FLOAT, MPI_COMM_WORLD,
                   &pack->requests[round]);
}

static void send_pack(const struct exchange *x, struct pack *pack) {
    if (x->mpi->program->settings.uses_mpi_sum) {
        MPI_Iallreduce(MPI_IN_PLACE, pack_in(x->mpi, pack, 0), (int)size_now(x, pack), MPI_FLOAT,
                       MPI_SUM, MPI_COMM_WORLD, pack->requests);
        return;
    }
    cut_into_stretches(x, pack);
    for (size_t round = 0; round < x->mpi->rounds; round++)
        send_round(x, pack, round);
}

/* Queues the sum over the next `count` microbatches, and returns where it will be. Addition
 * commutes, so the whole sum can gather in slot 0, where it is wanted. */
static float *add_stretches(const struct mpi_cluster *mpi, const struct pack *pack, size_t count,
                            size_t *next) {
    size_t own = mpi->cluster.rank, size = (size_t)pack->counts[own];
    struct branch branch = mpi->branches.items[*next];
    if (branch.count == count) {
        size_t index = (*next)++;
        return branch.rank == own ? pack_in(mpi, pack, branch.slot) + pack->starts[own]
                                  : pack->received + index * size;
    }
    float *left = add_stretches(mpi, pack, first_half(count), next);
    float *right = add_stretches(mpi, pack, count - first_half(count), next);
    bool is_right_home = right == pack_in(mpi, pack, 0) + pack->starts[own];
    mpi->device->ops->add(mpi->device, is_right_home ? right : left, is_right_home ? left : right,
                          size);
    return is_right_home ? right : left;
}

static void sum_pack(const struct mpi_cluster *mpi, struct pack *pack) {
    if (mpi->program->settings.uses_mpi_sum)
        return;
    add_stretches(mpi, pack, mpi->program->settings.num_microbatches, &(size_t){0});
    finish(mpi->device);
    if (!stays_with_owners(mpi, pack))
        MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_FLOAT, pack_in(mpi, pack, 0), pack->counts,
                        pack->starts, MPI_FLOAT, mpi->results, pack->requests);
}

/* Sums the packs that have arrived, in order. It is called often, since MPI makes progress only
 * inside its calls. */
static void sum_arrivals(struct exchange *x, bool waits) {
    for (int has_arrived = 1; x->summed < x->sent; x->summed++) {
        struct pack *pack = &x->mpi->packs.items[x->summed];
        if (waits)
            MPI_Waitall((int)x->mpi->rounds, pack->requests, MPI_STATUSES_IGNORE);
        else
            MPI_Testall((int)x->mpi->rounds, pack->requests, &has_arrived, MPI_STATUSES_IGNORE);
        if (!has_arrived)
            return;
        sum_pack(x->mpi, pack);
    }
}

/* `top` is the slot of the last microbatch, which has run `calls` calls. */
static void send_what_is_ready(struct exchange *x, size_t top, size_t calls) {
    struct mpi_cluster *mpi = x->mpi;
    size_t end = x->sent;
    for (; end < mpi->packs.count && mpi->packs.items[end].ready <= calls; end++) {
        const struct pack *pack = &mpi->packs.items[end];
        for (size_t slot = top; slot > x->own->slot; slot--)
            mpi->device->ops->add(mpi->device, pack_in(mpi, pack, slot - 1),
                                  pack_in(mpi, pack, slot), size_now(x, pack));
    }
    finish(mpi->device);
    for (; x->sent < end; x->sent++)
        send_pack(x, &mpi->packs.items[x->sent]);
}

void exchange_gradient(struct mpi_cluster *mpi, const struct feed *own) {
    struct device *device = mpi->device;
    const struct branch *branch = mpi->branches.items, *end = branch + mpi->branches.count;
    while (branch->rank != mpi->cluster.rank)
        branch++;
    for (; branch + 1 < end && branch[1].rank == branch->rank; own += branch++->count)
        add_up(device, own, branch->count, branch->slot);
    size_t top = add_up_to_last(device, own, branch->count, branch->slot);

    struct exchange x = {.mpi = mpi, .feed = &own[branch->count - 1], .own = branch};
    const struct ginc_entry *entry = device->entries.gradient;
    feed_copy(mpi->program, &mpi->without_outputs, x.feed);
    memset(mpi->without_outputs.outputs, 0, mpi->program->output_count * sizeof(float *));
    for (size_t done = 0, calls = 1; done < entry->call_count; calls++) {
        bool is_last = calls == entry->call_count;
        if (!mpi->is_pause[calls] && !is_last)
            continue;
        device->ops->run(device, entry, is_last ? x.feed : &mpi->without_outputs,
                         (struct run_part){.slot = top, .first_call = done, .end_call = calls});
        send_what_is_ready(&x, top, done = calls);
        sum_arrivals(&x, false);
    }
    double began = steady_seconds();
    sum_arrivals(&x, true);
    for (size_t i = 0; i < mpi->packs.count; i++)
        MPI_Wait(mpi->packs.items[i].requests, MPI_STATUS_IGNORE);
    profile_record(device->profile,
                   (struct timed_op){.phase = "gradient", .kernel = "other_ranks", .name = ""},
                   began);
}
