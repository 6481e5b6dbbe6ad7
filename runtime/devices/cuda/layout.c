/* Plans and allocates a replica's memory. */
#include "devices/cuda/kernels/launchers.h"
#include "devices/cuda/replica.h"
#include "kernels/kernel.h"

#include <stdlib.h>

/* With so many rows, every tensor of a region starts as cuBLASLt likes best. */
enum { ROW_UNIT = GPU_ALIGNMENT / 2, ROOMY_PINNED_BYTES = 64 << 20 };

static size_t region_rows(enum ginc_count kind, const size_t *counts) {
    return kind == GINC_FIXED ? 1 : round_up(counts[kind], ROW_UNIT);
}

static size_t rows_of(const struct ginc_tensor *tensor, const size_t *counts) {
    return tensor->count == GINC_FIXED ? tensor->rows : counts[tensor->count];
}

static size_t aligned_bytes(const struct ginc_tensor *tensor, const size_t *counts) {
    return round_up(rows_of(tensor, counts) * tensor->cols * 4, GPU_ALIGNMENT);
}

struct gpu_frame gpu_frame(const struct replica *replica, const struct ginc_entry *entry,
                           const size_t *counts, size_t slot) {
    struct gpu_frame frame = {replica, counts, slot};
    for (enum ginc_count kind = 0; kind < GINC_COUNT_KINDS; kind++) {
        frame.regions[kind] = frame.scratch_bytes;
        frame.scratch_bytes +=
            round_up(entry->scratch[kind] * region_rows(kind, counts), GPU_ALIGNMENT);
    }
    for (size_t kind = 0; kind < GINC_INPUT_KINDS; kind++) {
        frame.inputs[kind] = frame.input_bytes;
        frame.input_bytes +=
            aligned_bytes(&replica->program->tensors[replica->input_ids[kind]], counts);
    }
    return frame;
}

float *gradient_slot(const struct replica *replica, size_t slot) {
    return (void *)(replica->gradients +
                    slot * round_up(replica->program->gradient_bytes, GPU_ALIGNMENT));
}

static void *address_of(const struct gpu_frame *frame, ginc_id id) {
    const struct replica *replica = frame->replica;
    const struct ginc_tensor *tensor = &replica->program->tensors[id];
    switch (tensor->place) {
    case GINC_SCRATCH:
        return replica->scratch + frame->regions[tensor->count] +
               tensor->offset * region_rows(tensor->count, frame->counts);
    case GINC_WEIGHTS:
        return replica->weights + tensor->offset;
    case GINC_GRADIENTS:
        return (char *)gradient_slot(replica, frame->slot) + tensor->offset;
    case GINC_STATE:
        return replica->state + tensor->offset;
    case GINC_KEY:
        return replica->keys + id;
    default:
        return tensor->offset == GINC_GRADIENT_NORM
                   ? (void *)replica->norm
                   : replica->inputs + frame->inputs[tensor->offset];
    }
}

struct gpu_view gpu_frame_view(const struct gpu_frame *frame, ginc_id id) {
    const struct ginc_tensor *tensor = &frame->replica->program->tensors[id];
    return (struct gpu_view){id && frame->replica->block ? address_of(frame, id) : NULL,
                             rows_of(tensor, frame->counts), tensor->cols, tensor->cols,
                             tensor->dtype};
}

struct sizes {
    size_t scratch, inputs, transfers; /* the most of any entry point */
};

static struct sizes plan_entries(struct replica *replica, bool trains) {
    const struct ginc_program *program = replica->program;
    const struct ginc_entry *entries[] = {&program->forward, &program->init, &program->gradient,
                                          &program->update};
    struct sizes most = {0};
    replica->queue.is_planning = true;
    for (size_t i = 0; i < (trains ? 4 : 2); i++) {
        struct gpu_frame frame = gpu_frame(replica, entries[i], entries[i]->max_counts, 0);
        size_t transfers = frame.input_bytes + GPU_ALIGNMENT;
        for (size_t kind = 0; kind < GINC_OUTPUT_KINDS; kind++)
            transfers += aligned_bytes(&program->tensors[entries[i]->outputs[kind]], frame.counts);
        most = (struct sizes){max_size(most.scratch, frame.scratch_bytes),
                              max_size(most.inputs, frame.input_bytes),
                              max_size(most.transfers, transfers)};
        gpu_dry_run(replica, entries[i]);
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

bool replica_open(struct replica *replica, const struct ginc_program *program, size_t index,
                  size_t gradient_slots) {
    struct gpu_queue *queue = &replica->queue;
    *replica = (struct replica){program};
    for (ginc_id id = 1; id < program->tensor_count; id++)
        if (program->tensors[id].place == GINC_INPUT)
            replica->input_ids[program->tensors[id].offset] = id;
    if (!gpu_queue_open(queue, index))
        return false;
    struct sizes most = plan_entries(replica, gradient_slots > 0);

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
        max_size(most.transfers, min_size(entries * most.transfers, ROOMY_PINNED_BYTES));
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
}
