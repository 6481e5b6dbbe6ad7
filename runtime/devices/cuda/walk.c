/* Queues an entry point's calls. A call's loop is a launch of its own, beside its kernel's. */
#include "devices/calls.h"
#include "devices/cuda/kernels/launchers.h"
#include "devices/cuda/replica.h"
#include "devices/profile.h"
#include "kernels/kernel.h"
#include "support/machine.h"

#include <math.h>
#include <stdlib.h>

static void queue_loop(struct gpu_queue *queue, const struct gpu_frame *frame,
                       const struct ginc_call *call) {
    struct gpu_view result = gpu_frame_view(frame, call->loop_args[0]);
    struct ginc_gpu_launch launch = {.rows = result.rows};
    for (size_t i = 0; i < GINC_MAX_LOOP_ARGS && call->loop_args[i]; i++)
        launch.args[i] = gpu_frame_view(frame, call->loop_args[i]).data;
    launch_loop(queue, call->gpu_loop, launch, result.cols);
}

static void queue_call(struct gpu_job *job, const struct gpu_frame *frame,
                       const struct ginc_call *call) {
    bool is_prologue = call->kernel == &ginc_gpu_row_squares;
    job->options = call->options;
    for (size_t i = 0; i < GINC_MAX_OPERANDS; i++)
        job->operands[i] = gpu_frame_view(frame, call->operands[i]);
    if (call->gpu_loop && is_prologue)
        queue_loop(job->queue, frame, call);
    if (call->kernel->launch)
        call->kernel->launch(job);
    if (call->gpu_loop && !is_prologue)
        queue_loop(job->queue, frame, call);
}

void gpu_dry_run(struct replica *replica, const struct gpu_frame *frame, size_t examples) {
    struct gpu_job job = {.queue = &replica->queue,
                          .examples = examples,
                          .longest = replica->program->settings.max_length};
    for (size_t i = 0; i < frame->entry->call_count; i++)
        queue_call(&job, frame, &frame->entry->calls[i]);
}

static bool is_finite_at(const void *values, size_t i, enum ginc_dtype dtype) {
    if (dtype == GINC_F32)
        return isfinite(((const float *)values)[i]);
    unsigned exponent = dtype == GINC_BF16 ? 0x7F80 : 0x7C00;
    return dtype == GINC_I32 || (((const uint16_t *)values)[i] & exponent) != exponent;
}

static void check_tensor(struct replica *replica, const struct gpu_frame *frame,
                         const struct ginc_call *call, ginc_id id) {
    struct gpu_view view = gpu_frame_view(frame, id);
    size_t count = view.rows * view.cols, size = ginc_dtype_bytes(view.dtype), i = 0;
    void *values = allocate(count, size);
    if (copy_now(replica, values, view.data, count * size, cudaMemcpyDeviceToHost)) {
        while (i < count && is_finite_at(values, i, view.dtype))
            i++;
        replica->queue.has_failed = i < count && !fail_not_finite(&replica->queue.error, call,
                                                                  &replica->program->tensors[id]);
    }
    free(values);
}

static void check_results(struct replica *replica, const struct gpu_frame *frame,
                          const struct ginc_call *call) {
    for (size_t i = 0; i + call->kernel->ends_with_workspace < call->kernel->result_count; i++)
        check_tensor(replica, frame, call, call->operands[i]);
    if (call->gpu_loop)
        check_tensor(replica, frame, call, call->loop_args[0]);
}

/* Each call is waited for, so a profiled step is slower than a real one. */
static void record(struct replica *replica, const struct ginc_entry *entry,
                   const struct ginc_call *call, const struct gpu_job *job, double began) {
    struct timed_op op = {.phase = entry->name,
                          .kernel = call->kernel->name,
                          .name = replica->program->tensors[call_result(call)].name,
                          .call = call};
    struct job sizes = {
        .operands[1] = {.rows = job->operands[1].rows, .cols = job->operands[1].cols},
        .cols = job->operands[0].cols};
    op.flops = call->kernel->flops ? call->kernel->flops(&sizes) : 0;
    replica_wait(replica);
    profile_record(replica->profile, op, began);
}

void gpu_walk(struct replica *replica, const struct ginc_entry *entry, const struct feed *feed,
              struct run_part part, bool delivers) {
    struct gpu_frame frame = gpu_frame(replica, entry, feed->counts, part.slot);
    struct gpu_job job = {
        .queue = &replica->queue, .examples = feed->examples, .longest = feed->longest};
    size_t checked = count_checked_calls(replica->program, entry);
    gpu_queue_use(&replica->queue);
    send_inputs(replica, &frame, feed);
    for (size_t i = part.first_call; i < end_of_part(entry, part) && !replica->queue.has_failed;
         i++) {
        double began = replica->profile ? steady_seconds() : 0;
        queue_call(&job, &frame, &entry->calls[i]);
        if (replica->profile)
            record(replica, entry, &entry->calls[i], &job, began);
        if (i < checked)
            check_results(replica, &frame, &entry->calls[i]);
    }
    for (size_t i = 0; delivers && i < entry->write_count; i++) {
        struct ginc_result result = entry->writes[i];
        if (feed->outputs[result.output])
            fetch_later(replica, feed->outputs[result.output],
                        gpu_frame_view(&frame, result.tensor).data,
                        port_bytes(&frame, &replica->program->outputs[result.output]));
    }
}
