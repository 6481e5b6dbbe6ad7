/* Calls that are launched together, such as the updates of all weights. Their tensors never move,
 * so their arguments are sent once, as a table. For each slot of gradients it has a row for each
 * call's kernel, and then one for each call's loop. */
#include "devices/cuda/kernels/launchers.h"
#include "devices/cuda/replica.h"
#include "kernels/kernel.h"

#include <stdlib.h>

/* The calls of the entry points before `end`. */
static size_t count_calls(const struct ginc_program *program, const struct ginc_entry *end) {
    size_t count = 0;
    for (const struct ginc_entry *entry = program->entries; entry < end; entry++)
        count += entry->call_count;
    return count;
}

static size_t count_all_calls(const struct ginc_program *program) {
    return count_calls(program, program->entries + program->entry_count);
}

size_t batch_table_bytes(const struct ginc_program *program, size_t gradient_slots) {
    return 2 * gradient_slots * count_all_calls(program) * sizeof(struct ginc_gpu_launch);
}

static size_t table_row(const struct gpu_frame *frame, const struct ginc_call *call, bool is_loop) {
    const struct ginc_program *program = frame->replica->program;
    return (2 * frame->slot + is_loop) * count_all_calls(program) +
           count_calls(program, frame->entry) + (size_t)(call - frame->entry->calls);
}

static struct ginc_gpu_launch describe_kernel(const struct gpu_frame *frame,
                                              const struct ginc_call *call) {
    struct ginc_gpu_launch launch = {0};
    for (size_t i = 0; i < GINC_MAX_LOOP_ARGS && call->operands[i]; i++) {
        struct gpu_view view = gpu_frame_view(frame, call->operands[i]);
        launch.args[i] = view.data;
        launch.strides[i] = (uint32_t)view.stride;
        launch.rows = view.rows;
        launch.cols = view.cols;
    }
    return launch;
}

/* Returns the blocks of the whole batch. `rows` may be null. */
static size_t describe_batch(const struct gpu_frame *frame, const struct ginc_call *calls,
                             bool is_loop, struct ginc_gpu_launch *rows) {
    size_t blocks = 0;
    for (size_t i = 0; i < calls->batch_size; i++) {
        struct ginc_gpu_launch launch =
            (is_loop ? describe_loop : describe_kernel)(frame, &calls[i]);
        launch.first_block = (uint32_t)blocks;
        blocks += is_loop ? count_loop_blocks(calls->gpu_loop, &launch)
                          : calls->kernel->batcher->count_blocks(&launch);
        if (rows)
            rows[i] = launch;
    }
    return blocks;
}

static void describe_batches(const struct gpu_frame *frame, struct ginc_gpu_launch *table) {
    const struct ginc_entry *entry = frame->entry;
    for (const struct ginc_call *call = entry->calls; call < entry->calls + entry->call_count;
         call++) {
        if (call->batch_size && call->gpu_loop)
            describe_batch(frame, call, true, table + table_row(frame, call, true));
        if (call->batch_size && call->kernel->batcher)
            describe_batch(frame, call, false, table + table_row(frame, call, false));
    }
}

bool send_batches(struct replica *replica, size_t gradient_slots) {
    const struct ginc_program *program = replica->program;
    size_t bytes = batch_table_bytes(program, gradient_slots);
    struct ginc_gpu_launch *table = allocate(bytes, 1);
    for (size_t slot = 0; slot < gradient_slots; slot++) {
        for (size_t e = 0; e < program->entry_count; e++) {
            if (!program->entries[e].call_count)
                continue;
            struct gpu_frame frame = gpu_frame(replica, &program->entries[e], NULL, slot);
            describe_batches(&frame, table);
        }
    }
    bool ok = copy_now(replica, gpu_words(replica->batches, bytes), table, cudaMemcpyHostToDevice);
    free(table);
    return ok;
}

void queue_batch(struct replica *replica, const struct gpu_frame *frame,
                 const struct ginc_call *call, bool is_loop) {
    if (!gpu_is_running(&replica->queue))
        return;
    launch_batch(&replica->queue,
                 is_loop ? call->gpu_loop->batch_kernel : call->kernel->batcher->kernel,
                 (struct ginc_gpu_batch){replica->batches + table_row(frame, call, is_loop),
                                         call->batch_size},
                 describe_batch(frame, call, is_loop, NULL));
}
