#include "devices/cuda/gpus.h"

#include <stdio.h>
#include <stdlib.h>

static void close_gpus(struct device *device) {
    struct gpus *gpus = as_gpus(device);
    if (gpus->unlink)
        gpus->unlink(gpus);
    for (size_t i = 0; i < gpus->count; i++)
        replica_close(&gpus->replicas[i]);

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
    size_t first;
    if (!choose_first(settings, needs.host_rank, &first, error))
        return NULL;

    struct gpus *gpus = allocate(1, sizeof *gpus);
    *gpus = (struct gpus){
        .device = {.ops = &ginc_gpu, .program = program, .entries = find_entry_points(program)},
        .replicas = allocate(settings->num_gpus, sizeof(struct replica)),
    };
    while (gpus->count < settings->num_gpus) {
        struct replica *replica = &gpus->replicas[gpus->count];
        if (!replica_open(replica, &gpus->device, first + gpus->count++, needs)) {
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

static bool copy_rows(struct replica *replica, ginc_id id, struct row_range rows, const float *host,
                      enum cudaMemcpyKind direction, struct error *error) {
    struct gpu_view view =
        gpu_rows(gpu_stored_view(replica, id), rows.first, rows.end - rows.first);
    gpu_queue_use(&replica->queue);
    replica_submit(replica);
    if (copy_now(replica, view, host, direction))
        return true;
    *error = replica->queue.error;
    return false;
}

static bool read_rows(struct device *device, ginc_id id, struct row_range rows, float *to,
                      struct error *error) {
    return copy_rows(as_gpus(device)->replicas, id, rows, to, cudaMemcpyDeviceToHost, error);
}

static bool write_rows(struct device *device, ginc_id id, struct row_range rows, const float *from,
                       struct error *error) {
    struct gpus *gpus = as_gpus(device);
    for (size_t i = 0; i < gpus->count; i++) {
        gpus->replicas[i].has_stale_copies = true;
        if (!copy_rows(&gpus->replicas[i], id, rows, from, cudaMemcpyHostToDevice, error))
            return false;
    }
    return true;
}

/* Every GPU runs an entry point that changes the weights, and they take turns at the others. The
 * first keeps the cache, so it does all decoding. */
static void queue_run(struct device *device, const struct ginc_entry *entry,
                      const struct feed *feed, struct run_part part) {
    struct gpus *gpus = as_gpus(device);
    gpus->replicas[0].profile = device->profile;
    if (!changes_weights(device, entry)) {
        size_t turn = uses_cache(device->entries, entry) ? 0 : gpus->next_turn++ % gpus->count;
        request_run(&gpus->replicas[turn], entry, feed, part, true);
        return;
    }
    /* A thread for each GPU, since one could not queue work as fast as several use it up. */
#pragma omp parallel for num_threads((int)gpus->count) if (gpus->count > 1)
    for (size_t i = 0; i < gpus->count; i++)
        request_run(&gpus->replicas[i], entry, feed, part, i == 0);
}

/* The gaps between tensors stay zero, so a whole slot is added as one vector. */
static void queue_add_gradients(struct device *device, const struct feed *feed, size_t into,
                                size_t from) {
    (void)feed;
    struct float_range all = {0, device->program->gradient_bytes / sizeof(float)};
    request_sum(as_gpus(device)->replicas, into, from, all);
}

static void queue_norm(struct device *device, const struct feed *feed, float *norm) {
    (void)feed;
    struct gpus *gpus = as_gpus(device);
    for (size_t i = 0; i < gpus->count; i++)
        request_norm(&gpus->replicas[i], i ? NULL : norm);
}

static bool finish(struct device *device, struct error *error) {
    struct gpus *gpus = as_gpus(device);
    bool ok = true;
    for (size_t i = gpus->count; i--;) {
        if (!replica_finish(&gpus->replicas[i])) {
            *error = gpus->replicas[i].queue.error;
            ok = false;
        }
    }
    return ok;
}

const struct ginc_device ginc_gpu = {
    .open = open_gpus,
    .close = close_gpus,
    .run = queue_run,
    .add_gradients = queue_add_gradients,
    .gradient_norm = queue_norm,
    .finish = finish,
    .read = read_rows,
    .write = write_rows,
};
