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

bool copy_now(struct replica *replica, void *to, const void *from, size_t bytes,
              enum cudaMemcpyKind direction) {
    struct gpu_queue *queue = &replica->queue;
    /* A copy of pageable memory would itself wait, without watching the network. */
    return gpu_queue_use(queue) && (!queue->check_network || gpu_queue_wait(queue)) &&
           (!bytes || CUDA(queue, cudaMemcpyAsync, to, from, bytes, direction, queue->stream)) &&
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
        if (input != replica->norm_input)
            memcpy(packed + replica->input_offsets[input], feed->inputs[input],
                   port_bytes(frame, &replica->program->inputs[input]));
    }
    (void)(frame->input_bytes &&
           CUDA(&replica->queue, cudaMemcpyAsync, replica->inputs, packed, frame->input_bytes,
                cudaMemcpyHostToDevice, replica->queue.stream));
}

void fetch_later(struct replica *replica, void *to, const void *from, size_t bytes) {
    char *landing = take_pinned(replica, bytes);
    if (bytes && CUDA(&replica->queue, cudaMemcpyAsync, landing, from, bytes,
                      cudaMemcpyDeviceToHost, replica->queue.stream))
        APPEND(replica->deliveries, (struct delivery){.to = to, .from = landing, .bytes = bytes});
}
