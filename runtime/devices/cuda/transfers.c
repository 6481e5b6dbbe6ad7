/* Between the host and a replica. */
#include "devices/cuda/replica.h"
#include "kernels/kernel.h"

#include <string.h>

bool replica_wait(struct replica *replica) {
    struct gpu_queue *queue = &replica->queue;
    bool ok = gpu_queue_wait(queue);
    for (size_t i = 0; ok && i < replica->deliveries.count; i++) {
        struct delivery delivery = replica->deliveries.items[i];
        memcpy(delivery.to, delivery.from, delivery.bytes);
    }
    replica->deliveries.count = replica->pinned_used = 0;
    return ok;
}

static bool start_copy(struct gpu_queue *queue, struct gpu_view view, const void *host,
                       enum cudaMemcpyKind direction) {
    size_t size = ginc_dtype_bytes(view.dtype), width = view.cols * size,
           pitch = view.stride * size;
    bool goes_up = direction == cudaMemcpyHostToDevice;
    void *to = goes_up ? view.data : (void *)host;
    const void *from = goes_up ? host : view.data;
    if (pitch == width)
        return CUDA(queue, cudaMemcpyAsync, to, from, view.rows * width, direction, queue->stream);
    return CUDA(queue, cudaMemcpy2DAsync, to, goes_up ? pitch : width, from,
                goes_up ? width : pitch, width, view.rows, direction, queue->stream);
}

bool copy_now(struct replica *replica, struct gpu_view view, const void *host,
              enum cudaMemcpyKind direction) {
    struct gpu_queue *queue = &replica->queue;
    /* A copy of pageable memory would itself wait, without watching the network. */
    return (!queue->check_network || gpu_queue_wait(queue)) &&
           (view.rows * view.cols == 0 || start_copy(queue, view, host, direction)) &&
           replica_wait(replica);
}

/* The bytes are in use until the next wait. If too few are left, this waits, which frees them all.
 */
static char *take_pinned(struct replica *replica, size_t bytes) {
    bytes = round_up(bytes, GPU_ALIGNMENT);
    if (replica->pinned_used + bytes > replica->pinned_bytes)
        replica_wait(replica);
    replica->pinned_used += bytes;
    return replica->pinned + replica->pinned_used - bytes;
}

void send_inputs(struct replica *replica, const struct gpu_frame *frame, const struct feed *feed) {
    char *packed = take_pinned(replica, frame->input_bytes);
    for (size_t i = 0; i < frame->entry->read_count; i++) {
        uint32_t input = frame->entry->reads[i];
        if (input == replica->norm_input)
            continue;
        const struct ginc_port *port = &replica->program->inputs[input];
        size_t given = port_bytes(port, feed->counts);
        char *start = memcpy(packed + input_offset(frame, input), feed->inputs[input], given);
        memset(start + given, port->dtype == GINC_I32 ? 0xFF : 0,
               port_bytes(port, frame->counts) - given);
    }
    (void)(frame->input_bytes &&
           CUDA(&replica->queue, cudaMemcpyAsync, frame->area.inputs, packed, frame->input_bytes,
                cudaMemcpyHostToDevice, replica->queue.stream));
}

void start_fetches(struct replica *replica) {
    for (size_t i = 0; i < replica->fetches.count; i++) {
        struct delivery fetch = replica->fetches.items[i];
        char *landing = take_pinned(replica, fetch.bytes);
        if (fetch.bytes && CUDA(&replica->queue, cudaMemcpyAsync, landing, fetch.from, fetch.bytes,
                                cudaMemcpyDeviceToHost, replica->queue.stream))
            APPEND(replica->deliveries,
                   (struct delivery){.to = fetch.to, .from = landing, .bytes = fetch.bytes});
    }
    replica->fetches.count = 0;
}
