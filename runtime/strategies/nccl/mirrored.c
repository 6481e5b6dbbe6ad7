/* Mirrored: NCCL adds up the GPUs' gradients. Only programs that use this file link NCCL. */
#include "strategies/nccl/mirrored.h"

#include "strategies/nccl/packs.h"
#include "strategies/tree.h"

#include <nccl.h>
#include <stdlib.h>

/* One for each replica. Sums have a stream of their own, so they run beside the backward pass. */
struct gpu_links {
    ncclComm_t communicator;
    cudaStream_t stream;
    cudaEvent_t event;
    network_fault *on_fault;
};

static bool check(struct gpu_queue *queue, ncclResult_t status, const char *call) {
    return status == ncclSuccess || gpu_fail(queue, "%s failed: %s; NCCL_DEBUG=WARN says more",
                                             call, ncclGetErrorString(status));
}

#define NCCL(queue, function, ...) check(queue, function(__VA_ARGS__), #function)

/* A sum whose network has failed never ends, unless its communicator is aborted. */
static bool check_network(struct gpu_queue *queue) {
    struct gpu_links *links = queue->links;
    ncclResult_t status = ncclSuccess;
    if (NCCL(queue, ncclCommGetAsyncError, links->communicator, &status) &&
        (status == ncclInProgress || check(queue, status, "NCCL's network")))
        return true;
    if (links->on_fault)
        links->on_fault(&queue->error);
    ncclCommAbort(links->communicator);
    links->communicator = NULL;
    queue->check_network = NULL;
    return false;
}

static void unlink_gpus(struct gpus *gpus) {
    bool is_broken = first_failure(gpus);
    for (size_t i = 0; i < gpus->count; i++) {
        struct gpu_queue *queue = &gpus->replicas[i].queue;
        ncclComm_t communicator = gpus->links[i].communicator;
        queue->check_network = NULL;
        if (communicator && is_broken)
            NCCL(queue, ncclCommAbort, communicator);
        else if (communicator && !NCCL(queue, ncclCommDestroy, communicator))
            say("warning: %s", queue->error.text);
        if (gpus->links[i].event)
            gpu_check(queue, cudaEventDestroy(gpus->links[i].event), "cudaEventDestroy");
        if (gpus->links[i].stream)
            gpu_check(queue, cudaStreamDestroy(gpus->links[i].stream), "cudaStreamDestroy");
    }
    free_gradient_packs(gpus->packs);
    free(gpus->packs);
    free(gpus->links);
}

static bool open_stream(struct gpu_queue *queue, struct gpu_links *links) {
    enum { BEFORE_OTHERS = -1 }; /* or a sum would wait for a free multiprocessor behind them */
    return gpu_queue_use(queue) &&
           CUDA(queue, cudaStreamCreateWithPriority, &links->stream, cudaStreamNonBlocking,
                BEFORE_OTHERS) &&
           CUDA(queue, cudaEventCreateWithFlags, &links->event, cudaEventDisableTiming);
}

static void link_gpus(struct gpus *gpus, const struct cluster *cluster, network_fault *on_fault) {
    struct gpu_queue *first = &gpus->replicas[0].queue;
    size_t rank = cluster ? cluster->rank : 0, ranks = cluster ? cluster->size : 1;
    gpus->links = allocate(gpus->count, sizeof *gpus->links);
    gpus->packs = allocate(1, sizeof *gpus->packs);
    *gpus->packs = plan_gradient_packs(gpus->device.program);
    gpus->unlink = unlink_gpus;
    for (size_t i = 0; i < gpus->count; i++)
        if (!open_stream(&gpus->replicas[i].queue, &gpus->links[i]))
            return;
    struct {
        ncclUniqueId id;
        bool is_made;
    } unique = {0};
    unique.is_made = rank == 0 && NCCL(first, ncclGetUniqueId, &unique.id);
    if (cluster)
        cluster->ops->broadcast(&unique, sizeof unique, 0);
    if (!unique.is_made || !check(first, ncclGroupStart(), "ncclGroupStart")) {
        gpu_fail(first, "NCCL could not start");
        return;
    }
    for (size_t i = 0; i < gpus->count; i++)
        if (gpu_queue_use(&gpus->replicas[i].queue))
            NCCL(&gpus->replicas[i].queue, ncclCommInitRank, &gpus->links[i].communicator,
                 (int)(ranks * gpus->count), unique.id, (int)(rank * gpus->count + i));
    check(first, ncclGroupEnd(), "ncclGroupEnd");
    for (size_t i = 0; i < gpus->count && !first_failure(gpus); i++) {
        gpus->links[i].on_fault = on_fault;
        gpus->replicas[i].queue.links = &gpus->links[i];
        gpus->replicas[i].queue.check_network = check_network;
    }
}

/* What is queued in `later` from now on waits for all that is in `earlier`. */
static bool follow(struct gpu_queue *queue, cudaStream_t later, cudaStream_t earlier) {
    return gpu_queue_use(queue) && CUDA(queue, cudaEventRecord, queue->links->event, earlier) &&
           CUDA(queue, cudaStreamWaitEvent, later, queue->links->event, 0);
}

static void sum_range(struct gpus *gpus, struct float_range range) {
    struct gpu_queue *first = &gpus->replicas[0].queue;
    /* The others would wait for ever on a GPU that had dropped out. */
    if (first_failure(gpus) || !check(first, ncclGroupStart(), "ncclGroupStart"))
        return;
    for (size_t i = 0; i < gpus->count; i++) {
        float *gradient = gradient_slot(&gpus->replicas[i], 0) + range.first;
        NCCL(&gpus->replicas[i].queue, ncclAllReduce, gradient, gradient, range.end - range.first,
             ncclFloat, ncclSum, gpus->links[i].communicator, gpus->links[i].stream);
    }
    check(first, ncclGroupEnd(), "ncclGroupEnd");
}

/* Queues one GPU's work up to the end of a pack, and then the pack's sum into slot 0. `*slot` is
 * that of the last microbatch. */
static void queue_pack(const struct gpus *gpus, struct replica *replica, size_t index,
                       const struct feed *microbatches, size_t count, size_t *slot) {
    const struct gradient_pack *pack = &gpus->packs->at[index];
    struct gpus alone = {.device = gpus->device, .replicas = replica, .count = 1};
    replica->profile = alone.device.profile =
        replica == gpus->replicas ? gpus->device.profile : NULL;
    if (index == 0)
        *slot = add_up_to_last(&alone.device, microbatches, count, 0);
    struct run_part part = {
        .slot = *slot, .first_call = index ? pack[-1].end_call : 0, .end_call = pack->end_call};
    request_run(replica, gpus->device.entries.gradient, &microbatches[count - 1], part,
                index + 1 == gpus->packs->count);
    for (size_t from = *slot; from > 0; from--)
        for (size_t i = 0; i < pack->ranges.count; i++)
            request_sum(replica, from - 1, from, pack->ranges.items[i]);
    replica_submit(replica);
    follow(&replica->queue, replica->queue.links->stream, replica->queue.stream);
}

/* NCCL's calls stay out of the graphs, since each GPU captures its own when it meets a bucket. */
void gradient_across_gpus(struct gpus *gpus, const struct feed *microbatches, size_t count,
                          const struct cluster *cluster, network_fault *on_fault) {
    if (!gpus->links && !first_failure(gpus))
        link_gpus(gpus, cluster, on_fault);
    size_t share = count / gpus->count, *slots = allocate(gpus->count, sizeof *slots);
    for (size_t index = 0; !first_failure(gpus) && index < gpus->packs->count; index++) {
#pragma omp parallel for num_threads((int)gpus->count) if (gpus->count > 1)
        for (size_t i = 0; i < gpus->count; i++)
            queue_pack(gpus, &gpus->replicas[i], index, microbatches + i * share, share, &slots[i]);
        for (size_t i = 0; i < gpus->packs->at[index].ranges.count; i++)
            sum_range(gpus, gpus->packs->at[index].ranges.items[i]);
    }
    for (size_t i = 0; i < gpus->count && !first_failure(gpus); i++)
        follow(&gpus->replicas[i].queue, gpus->replicas[i].queue.stream, gpus->links[i].stream);
    free(slots);
}

size_t mirrored_slots(const struct ginc_settings *settings) {
    return slots_to_add_up(settings->num_microbatches / settings->num_gpus);
}

void mirrored_gradient(struct device *device, const struct feed *microbatches) {
    struct gpus *gpus = as_gpus(device);
    if (gpus->count == 1)
        gradient_alone(device, microbatches);
    else
        gradient_across_gpus(gpus, microbatches, device->program->settings.num_microbatches, NULL,
                             NULL);
}

const struct ginc_strategy ginc_mirrored = {.gradient_slots = mirrored_slots,
                                            .gradient = mirrored_gradient};
