/* Plans and allocates a replica's memory. */
#include "devices/cuda/kernels/launchers.h"
#include "devices/cuda/replica.h"
#include "kernels/kernel.h"

#include <stdlib.h>

/* Regions are rounded up to ROW_UNIT rows, so that even a 16-bit column is aligned for cuBLASLt. */
enum { ROW_UNIT = GPU_ALIGNMENT / 2, MOST_PINNED_BYTES = 64 << 20 };

static size_t region_rows(size_t dim, const size_t *counts) {
    return dim == GINC_FIXED ? 1 : round_up(counts[dim], ROW_UNIT);
}

size_t port_bytes(const struct gpu_frame *frame, const struct ginc_port *port) {
    size_t rows = port->dim == GINC_FIXED ? 1 : frame->counts[port->dim];
    return rows * port->cols * ginc_dtype_bytes(port->dtype);
}

struct gpu_frame gpu_frame(struct replica *replica, const struct ginc_entry *entry,
                           const size_t *counts, size_t slot) {
    const struct ginc_program *program = replica->program;
    struct gpu_frame frame = {.replica = replica, .entry = entry, .slot = slot};
    for (size_t dim = 0; dim < program->dim_count; dim++) {
        frame.counts[dim] = counts ? counts[dim] : entry->regions[dim].max_rows;
        frame.regions[dim] = frame.scratch_bytes;
        frame.scratch_bytes +=
            round_up(entry->regions[dim].scratch * region_rows(dim, frame.counts), GPU_ALIGNMENT);
    }
    for (size_t i = 0; i < entry->read_count; i++) {
        uint32_t input = entry->reads[i];
        replica->input_offsets[input] = frame.input_bytes;
        frame.input_bytes += round_up(port_bytes(&frame, &program->inputs[input]), GPU_ALIGNMENT);
    }
    return frame;
}

float *gradient_slot(const struct replica *replica, size_t slot) {
    return (void *)(replica->gradients +
                    slot * round_up(replica->program->gradient_bytes, GPU_ALIGNMENT));
}

char *gpu_stored_tensor(const struct replica *replica, ginc_id id, size_t slot) {
    const struct ginc_tensor *tensor = &replica->program->tensors[id];
    if (tensor->place == GINC_GRADIENTS)
        return (char *)gradient_slot(replica, slot) + tensor->offset;
    return (tensor->place == GINC_WEIGHTS ? replica->weights : replica->state) + tensor->offset;
}

static void *address_of(const struct gpu_frame *frame, ginc_id id) {
    const struct replica *replica = frame->replica;
    const struct ginc_tensor *tensor = &replica->program->tensors[id];
    switch (tensor->place) {
    case GINC_SCRATCH:
        return replica->scratch + frame->regions[tensor->count] +
               tensor->offset * region_rows(tensor->count, frame->counts);
    case GINC_KEY:
        return replica->keys + id;
    case GINC_INPUT:
        return tensor->offset == replica->norm_input
                   ? (void *)replica->norm
                   : replica->inputs + replica->input_offsets[tensor->offset];
    default:
        return gpu_stored_tensor(replica, id, frame->slot);
    }
}

struct gpu_view gpu_frame_view(const struct gpu_frame *frame, ginc_id id) {
    const struct ginc_tensor *tensor = &frame->replica->program->tensors[id];
    return (struct gpu_view){
        .data = id && frame->replica->block ? address_of(frame, id) : NULL,
        .rows = tensor->count == GINC_FIXED ? tensor->rows : frame->counts[tensor->count],
        .cols = tensor->cols,
        .stride = tensor->cols,
        .dtype = tensor->dtype,
    };
}

struct sizes {
    size_t scratch, inputs, transfers; /* the most of any entry point */
};

static struct sizes plan_entries(struct replica *replica, const struct device *device,
                                 bool trains) {
    const struct ginc_program *program = replica->program;
    const struct ginc_settings *settings = &program->settings;
    struct sizes most = {0};
    replica->queue.is_planning = true;
    for (const struct ginc_entry *entry = program->entries;
         entry < program->entries + program->entry_count; entry++) {
        if (!will_run(device, entry, trains))
            continue;
        struct gpu_frame frame = gpu_frame(replica, entry, NULL, 0);
        size_t transfers = frame.input_bytes + GPU_ALIGNMENT;
        for (size_t i = 0; i < entry->write_count; i++)
            transfers += round_up(port_bytes(&frame, &program->outputs[entry->writes[i].output]),
                                  GPU_ALIGNMENT);
        most.scratch = max_size(most.scratch, frame.scratch_bytes);
        most.inputs = max_size(most.inputs, frame.input_bytes);
        most.transfers = max_size(most.transfers, transfers);
        size_t batch_size =
            entry == device->entries.gradient ? settings->batch_size : settings->eval_batch_size;
        gpu_dry_run(replica, &frame, microbatch_size(settings, batch_size));
    }
    launch_norm(&replica->queue, NULL, NULL, program->gradient_bytes / sizeof(float));
    replica->queue.is_planning = false;
    return most;
}

static bool allocate_block(struct replica *replica, size_t bytes) {
    struct gpu_queue *queue = &replica->queue;
    size_t available, total;
    if (!CUDA(queue, cudaMemGetInfo, &available, &total))
        return false;
    cudaError_t status = cudaMalloc((void **)&replica->block, bytes);
    if (status != cudaErrorMemoryAllocation)
        return gpu_check(queue, status, "cudaMalloc");
    return gpu_fail(
        queue,
        "the memory plan of %.2f GiB does not fit in the %.2f GiB that are free, of the "
        "%s's %.2f; raise train.num_microbatches, or lower train.batch_size, "
        "train.max_length or the model's size",
        (double)bytes / 0x1p30, (double)available / 0x1p30, queue->name, (double)total / 0x1p30);
}

static bool send_keys(struct replica *replica) {
    const struct ginc_program *program = replica->program;
    uint32_t *keys = allocate(program->tensor_count, sizeof *keys);
    for (size_t id = 0; id < program->tensor_count; id++)
        keys[id] = (uint32_t)program->tensors[id].offset;
    bool ok = copy_now(replica, replica->keys, keys, program->tensor_count * sizeof *keys,
                       cudaMemcpyHostToDevice);
    free(keys);
    return ok;
}

bool replica_open(struct replica *replica, const struct device *device, size_t index,
                  size_t gradient_slots) {
    const struct ginc_program *program = device->program;
    struct gpu_queue *queue = &replica->queue;
    *replica = (struct replica){
        .program = program,
        .norm_input = program_input(program, "gradient_norm"),
        .input_offsets = allocate(program->input_count, sizeof(size_t)),
    };
    if (!gpu_queue_open(queue, index))
        return false;
    struct sizes most = plan_entries(replica, device, gradient_slots > 0);

    /* What must start as zeros comes before the inputs. */
    const size_t sizes[] = {program->weight_bytes,
                            gradient_slots ? program->state_bytes : 0,
                            gradient_slots * round_up(program->gradient_bytes, GPU_ALIGNMENT),
                            program->tensor_count * sizeof(uint32_t),
                            sizeof(float),
                            most.inputs,
                            BLAS_WORKSPACE_BYTES,
                            queue->workspace_bytes,
                            most.scratch};
    enum { WEIGHTS, STATE, GRADIENTS, KEYS, NORM, INPUTS, BLAS, WORKSPACE, SCRATCH, PARTS };
    size_t starts[PARTS + 1] = {0};
    for (size_t i = 0; i < PARTS; i++)
        starts[i + 1] = starts[i] + round_up(sizes[i], GPU_ALIGNMENT);
    if (!allocate_block(replica, starts[PARTS]))
        return false;
    char *block = replica->block;
    replica->weights = block + starts[WEIGHTS];
    replica->state = block + starts[STATE];
    replica->gradients = block + starts[GRADIENTS];
    replica->keys = (void *)(block + starts[KEYS]);
    replica->norm = (void *)(block + starts[NORM]);
    replica->inputs = block + starts[INPUTS];
    queue->blas_workspace = block + starts[BLAS];
    queue->workspace = block + starts[WORKSPACE];
    replica->scratch = block + starts[SCRATCH];

    size_t entries = (program->settings.num_microbatches + 1) * program->settings.steps_per_loop;
    replica->pinned_bytes =
        max_size(most.transfers, min_size(entries * most.transfers, MOST_PINNED_BYTES));
    return CUDA(queue, cudaMallocHost, (void **)&replica->pinned, replica->pinned_bytes) &&
           CUDA(queue, cudaMemsetAsync, block, 0, starts[INPUTS], queue->stream) &&
           send_keys(replica);
}

void replica_close(struct replica *replica) {
    struct gpu_queue *queue = &replica->queue;
    bool was_sound = !queue->has_failed;
    if (queue->stream && gpu_check(queue, cudaSetDevice(queue->index), "cudaSetDevice")) {
        gpu_check(queue, cudaStreamSynchronize(queue->stream), "cudaStreamSynchronize");
        gpu_check(queue, cudaFree(replica->block), "cudaFree");
        gpu_check(queue, cudaFreeHost(replica->pinned), "cudaFreeHost");
        gpu_queue_close(queue);
    }
    if (was_sound && queue->has_failed)
        say("warning: %s", queue->error.text);
    free(replica->deliveries.items);
    free(replica->input_offsets);
}
