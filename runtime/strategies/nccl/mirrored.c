/* Mirrored: NCCL adds up the GPUs' gradients. Only programs that use this file link NCCL. */
#include "strategies/nccl/mirrored.h"

#include "strategies/tree.h"

#include <nccl.h>
#include <stdlib.h>

struct gpu_links {
    ncclComm_t communicator; /* one for each replica */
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
    }
    free(gpus->links);
}

static void link_gpus(struct gpus *gpus, const struct cluster *cluster, network_fault *on_fault) {
    struct gpu_queue *first = &gpus->replicas[0].queue;
    size_t rank = cluster ? cluster->rank : 0, ranks = cluster ? cluster->size : 1;
    gpus->links = allocate(gpus->count, sizeof *gpus->links);
    gpus->unlink = unlink_gpus;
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

void sum_across_gpus(struct gpus *gpus, const struct cluster *cluster, network_fault *on_fault) {
    struct gpu_queue *first = &gpus->replicas[0].queue;
    if (!gpus->links && !first_failure(gpus))
        link_gpus(gpus, cluster, on_fault);
    /* The others would wait for ever on a GPU that had dropped out. */
    if (first_failure(gpus) || !check(first, ncclGroupStart(), "ncclGroupStart"))
        return;
    for (size_t i = 0; i < gpus->count; i++) {
        struct replica *replica = &gpus->replicas[i];
        float *gradient = gradient_slot(replica, 0);
        NCCL(&replica->queue, ncclAllReduce, gradient, gradient,
             replica->program->gradient_bytes / sizeof(float), ncclFloat, ncclSum,
             gpus->links[i].communicator, replica->queue.stream);
    }
    check(first, ncclGroupEnd(), "ncclGroupEnd");
}

void share_out_gradients(struct gpus *gpus, const struct feed *microbatches, size_t count) {
    size_t share = count / gpus->count;
#pragma omp parallel for num_threads((int)gpus->count) if (gpus->count > 1)
    for (size_t i = 0; i < gpus->count; i++) {
        struct gpus alone = {.device = gpus->device, .replicas = &gpus->replicas[i], .count = 1};
        alone.device.profile = i ? NULL : gpus->device.profile;
        add_up(&alone.device, microbatches + i * share, share, 0);
    }
}

size_t mirrored_slots(const struct ginc_settings *settings) {
    return slots_to_add_up(settings->num_microbatches / settings->num_gpus);
}

void mirrored_gradient(struct device *device, const struct feed *microbatches) {
    struct gpus *gpus = as_gpus(device);
    share_out_gradients(gpus, microbatches, device->program->settings.num_microbatches);
    if (gpus->count > 1)
        sum_across_gpus(gpus, NULL, NULL);
}

const struct ginc_strategy ginc_mirrored = {.gradient_slots = mirrored_slots,
                                            .gradient = mirrored_gradient};
