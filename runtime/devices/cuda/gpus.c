#include "devices/cuda/gpus.h"

#include "devices/calls.h"
#include "devices/cuda/kernels/launchers.h"
#include "strategies/tree.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void close_gpus(struct device *device) {
    struct gpus *gpus = as_gpus(device);
    if (gpus->unlink)
        gpus->unlink(gpus);
    for (size_t i = 0; i < gpus->count; i++)
        replica_close(&gpus->replicas[i]);
    for (size_t i = 0; i <= GINC_STATE; i++)
        free(gpus->copies[i].bytes);
    free(gpus->replicas);
    free(gpus);
}

static bool choose_first(const struct ginc_settings *settings, size_t host_rank, size_t *first,
                         struct error *error) {
    size_t present;
    if (!count_gpus(&present, error))
        return false;
    /* A launcher may show each rank its own GPUs alone. */
    *first = settings->first_gpu             ? settings->first_gpu - 1
             : present == settings->num_gpus ? 0
                                             : host_rank * settings->num_gpus;
    return *first + settings->num_gpus <= present ||
           fail(error,
                "this process needs GPU %zu, counting from 0, and CUDA finds only %zu; see %s",
                *first + settings->num_gpus - 1, present,
                settings->first_gpu ? "Gpu.index"
                : host_rank         ? "the number of ranks on this host"
                                    : "Mirrored.num_gpus");
}

static struct device *open_gpus(const struct ginc_program *program, struct device_needs needs,
                                struct error *error) {
    const struct ginc_settings *settings = &program->settings;
    size_t first, everywhere = settings->num_gpus * (needs.ranks ? needs.ranks : 1);
    if (!choose_first(settings, needs.host_rank, &first, error))
        return NULL;
    size_t slots =
        needs.gradient_slots ? slots_to_add_up(settings->num_microbatches / everywhere) : 0;
    struct gpus *gpus = allocate(1, sizeof *gpus);
    *gpus =
        (struct gpus){{&ginc_gpu, program}, allocate(settings->num_gpus, sizeof(struct replica))};
    while (gpus->count < settings->num_gpus) {
        struct replica *replica = &gpus->replicas[gpus->count];
        if (!replica_open(replica, program, first + gpus->count++, slots)) {
            *error = replica->queue.error;
            close_gpus(&gpus->device);
            return NULL;
        }
    }
    const struct gpu_queue *queue = &gpus->replicas[0].queue;
    if (gpus->count == 1)
        snprintf(gpus->device.name, sizeof gpus->device.name, "GPU %zu (%.60s)", first,
                 queue->name);
    else
        snprintf(gpus->device.name, sizeof gpus->device.name, "%zu GPUs (%.60s)", gpus->count,
                 queue->name);
    return &gpus->device;
}

static char *on_gpu(const struct replica *replica, enum ginc_place place, size_t *bytes) {
    const struct ginc_program *program = replica->program;
    *bytes = place == GINC_WEIGHTS ? program->weight_bytes
             : place == GINC_STATE ? program->state_bytes
                                   : program->gradient_bytes;
    return place == GINC_WEIGHTS ? replica->weights
           : place == GINC_STATE ? replica->state
                                 : replica->gradients;
}

/* Before any work: takes back what the host has had. */
static struct gpus *begin(struct device *device) {
    struct gpus *gpus = as_gpus(device);
    gpus->replicas[0].profile = device->profile;
    for (enum ginc_place place = GINC_WEIGHTS; place <= GINC_STATE; place++) {
        for (size_t i = 0, bytes; gpus->copies[place].is_lent && i < gpus->count; i++) {
            char *to = on_gpu(&gpus->replicas[i], place, &bytes);
            copy_now(&gpus->replicas[i], to, gpus->copies[place].bytes, bytes,
                     cudaMemcpyHostToDevice);
        }
        gpus->copies[place].is_lent = false;
    }
    return gpus;
}

static char *host_memory(struct device *device, enum ginc_place place) {
    struct replica *first = &as_gpus(device)->replicas[0];
    struct host_copy *copy = &as_gpus(device)->copies[place];
    size_t bytes;
    const char *from = on_gpu(first, place, &bytes);
    copy->bytes = copy->bytes ? copy->bytes : allocate(bytes, 1);
    if (!copy->is_lent && !copy_now(first, copy->bytes, from, bytes, cudaMemcpyDeviceToHost)) {
        say("error: %s", first->queue.error.text);
        exit(EXIT_FAILURE); /* rather than let stale weights be saved */
    }
    copy->is_lent = true;
    return copy->bytes;
}

static float *locate(struct device *device, ginc_id id, size_t slot) {
    (void)slot;
    const struct ginc_tensor *tensor = &device->program->tensors[id];
    return (void *)(host_memory(device, tensor->place) + tensor->offset);
}

/* A thread for each GPU, since one could not queue work as fast as several use it up. */
static void walk_all(struct device *device, const struct ginc_entry *entry,
                     const struct feed *feed) {
    struct gpus *gpus = begin(device);
#pragma omp parallel for num_threads((int)gpus->count) if (gpus->count > 1)
    for (size_t i = 0; i < gpus->count; i++) {
        struct feed own = *feed;
        memset(own.counts, 0, sizeof own.counts); /* no batch is read here, so none is sent */
        for (size_t kind = 0; i && kind < GINC_OUTPUT_KINDS; kind++)
            own.outputs[kind] = NULL;
        gpu_walk(&gpus->replicas[i], entry, entry->call_count, &own, 0);
    }
}

static void queue_init(struct device *device) {
    walk_all(device, &device->program->init, &(struct feed){0});
}

static void queue_update(struct device *device, const struct feed *feed) {
    walk_all(device, &device->program->update, feed);
}

static void queue_schedule(struct device *device, const struct feed *feed) {
    const struct ginc_entry *update = &device->program->update;
    gpu_walk(begin(device)->replicas, update, count_schedule_calls(update), feed, 0);
}

/* The GPUs take turns. */
static void queue_forward(struct device *device, const struct feed *feed) {
    struct gpus *gpus = begin(device);
    const struct ginc_entry *forward = &device->program->forward;
    gpu_walk(&gpus->replicas[gpus->next_forward++ % gpus->count], forward, forward->call_count,
             feed, 0);
}

static void queue_gradient(struct device *device, const struct feed *feed, size_t slot) {
    const struct ginc_entry *gradient = &device->program->gradient;
    gpu_walk(begin(device)->replicas, gradient, gradient->call_count, feed, slot);
}

/* The gaps between tensors stay zero, so a slot can be taken as one vector. */
static void queue_addition(struct device *device, const struct feed *feed, size_t into,
                           size_t from) {
    (void)feed;
    struct replica *replica = as_gpus(device)->replicas;
    launch_add(&replica->queue, gradient_slot(replica, into), gradient_slot(replica, from),
               device->program->gradient_bytes / sizeof(float));
}

void share_out_gradients(struct gpus *gpus, const struct feed *microbatches, size_t count) {
    size_t share = count / begin(&gpus->device)->count;
#pragma omp parallel for num_threads((int)gpus->count) if (gpus->count > 1)
    for (size_t i = 0; i < gpus->count; i++) {
        struct gpus alone = {gpus->device, &gpus->replicas[i], .count = 1};
        alone.device.profile = i ? NULL : gpus->device.profile;
        add_up(&alone.device, microbatches + i * share, share, 0);
    }
}

static void queue_norm(struct device *device, const struct feed *feed, float *norm) {
    (void)feed;
    struct gpus *gpus = begin(device);
    for (size_t i = gpus->count; i--;) {
        struct replica *replica = &gpus->replicas[i];
        gpu_queue_use(&replica->queue);
        launch_norm(&replica->queue, replica->norm, gradient_slot(replica, 0),
                    device->program->gradient_bytes / sizeof(float));
    }
    fetch_later(gpus->replicas, norm, gpus->replicas->norm, sizeof *norm);
}

static bool finish(struct device *device, struct error *error) {
    struct gpus *gpus = as_gpus(device);
    bool ok = true;
    for (size_t i = gpus->count; i--;) {
        if (!gpu_queue_use(&gpus->replicas[i].queue) || !replica_wait(&gpus->replicas[i])) {
            *error = gpus->replicas[i].queue.error;
            ok = false;
        }
    }
    return ok;
}

/* What is left out serves only the strategies that move gradients through the host. */
const struct ginc_device ginc_gpu = {
    .open = open_gpus,
    .close = close_gpus,
    .init = queue_init,
    .forward = queue_forward,
    .gradient = queue_gradient,
    .add_gradients = queue_addition,
    .gradient_norm = queue_norm,
    .update = queue_update,
    .schedule = queue_schedule,
    .finish = finish,
    .memory = host_memory,
    .locate = locate,
};
