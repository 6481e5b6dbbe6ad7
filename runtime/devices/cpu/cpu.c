/* The CPU as a device. One team of threads works through everything that is queued. */
#include "devices/cpu/cpu.h"

#include "devices/calls.h"
#include "devices/hazards.h"

#include <stdio.h>
#include <stdlib.h>

static struct cpu *as_cpu(struct device *device) {
    return (struct cpu *)device;
}

static float *locate(struct device *device, ginc_id id, size_t slot) {
    struct feed none = {0};
    struct frame frame = cpu_frame(as_cpu(device), &device->program->update, &none, slot);
    return frame_view(&frame, id).data;
}

static struct device *open_cpu(const struct ginc_program *program, struct device_needs needs,
                               struct error *error) {
    struct cpu *cpu = allocate(1, sizeof *cpu);
    cpu->device = (struct device){&ginc_cpu, program, needs.shard};
    if (!cpu_map_memory(cpu, needs, error)) {
        free(cpu);
        return NULL;
    }
    snprintf(cpu->device.name, sizeof cpu->device.name, "%zu threads", needs.threads);
    cpu->team = team_create(needs.threads);
    cpu->forward_hazards = find_hazards(program, &program->forward);
    if (needs.gradient_slots) {
        cpu->gradient_hazards = find_hazards(program, &program->gradient);
        cpu->update_hazards = find_hazards(program, &program->update);
    }
    cpu->lazy_tables = allocate(program->update.call_count, sizeof(struct lazy_rows *));
    for (size_t i = 0; needs.gradient_slots && i < program->update.call_count; i++)
        cpu->lazy_tables[i] = lazy_rows_create(&cpu->device, i);
    return &cpu->device;
}

static void close_cpu(struct device *device) {
    struct cpu *cpu = as_cpu(device);
    for (size_t i = 0; i < device->program->update.call_count; i++)
        if (cpu->lazy_tables[i])
            lazy_rows_destroy(cpu->lazy_tables[i]);
    free(cpu->lazy_tables);
    free(cpu->forward_hazards);
    free(cpu->gradient_hazards);
    free(cpu->update_hazards);
    free(cpu->queue.items);
    team_destroy(cpu->team);
    cpu_unmap_memory(cpu);
    free(cpu);
}

/* Brings up to date the embedding rows that the feed reads; with no feed, all of them. */
static void catch_up(struct cpu *cpu, struct worker *worker, const struct request *request) {
    const struct feed *feed = request->feed;
    double began = cpu_clock(cpu, worker);
    for (size_t i = 0; i < cpu->device.program->update.call_count; i++)
        if (cpu->lazy_tables[i])
            lazy_rows_catch_up(cpu->lazy_tables[i], worker, feed ? feed->distinct_tokens : NULL,
                               feed ? feed->counts[GINC_DISTINCT_TOKENS] : 0);
    cpu_record(cpu, worker, (struct timed_op){"update", "waiting_rows", ""}, began);
}

static void run_init(struct cpu *cpu, struct worker *worker, const struct request *request) {
    (void)request;
    cpu_walk(cpu, worker, &cpu->device.program->init, &(struct feed){0}, 0);
}

static void run_forward(struct cpu *cpu, struct worker *worker, const struct request *request) {
    catch_up(cpu, worker, request);
    cpu_walk(cpu, worker, &cpu->device.program->forward, request->feed, 0);
}

static void run_gradient(struct cpu *cpu, struct worker *worker, const struct request *request) {
    if (request->first == 0)
        catch_up(cpu, worker, request);
    cpu_walk_part(cpu, worker, &cpu->device.program->gradient, request);
}

static void run_update(struct cpu *cpu, struct worker *worker, const struct request *request) {
    cpu_walk(cpu, worker, &cpu->device.program->update, request->feed, 0);
}

/* The rate is worked out before any weight is touched. */
static void run_schedule(struct cpu *cpu, struct worker *worker, const struct request *request) {
    struct ginc_entry first = cpu->device.program->update;
    first.call_count = count_schedule_calls(&first);
    cpu_walk(cpu, worker, &first, request->feed, 0);
}

static void enqueue(struct device *device, struct request request) {
    APPEND(as_cpu(device)->queue, request);
}

static void queue_init(struct device *device) {
    enqueue(device, (struct request){.run = run_init});
}

static void queue_forward(struct device *device, const struct feed *feed) {
    enqueue(device, (struct request){.run = run_forward, .feed = feed});
}

static void queue_gradient_part(struct device *device, const struct feed *feed, size_t slot,
                                size_t first, size_t end) {
    enqueue(device, (struct request){run_gradient, feed, slot, .first = first, .end = end});
}

static void queue_gradient(struct device *device, const struct feed *feed, size_t slot) {
    queue_gradient_part(device, feed, slot, 0, device->program->gradient.call_count);
}

static void queue_add(struct device *device, float *sum, const float *term, size_t count) {
    enqueue(device, (struct request){cpu_add, .end = count, .sum = sum, .term = term,
                                     .name = "add_gradients"});
}

static void queue_catch_up(struct device *device, const struct feed *feed) {
    enqueue(device, (struct request){catch_up, .feed = feed});
}

static void queue_addition(struct device *device, const struct feed *feed, size_t into,
                           size_t from) {
    enqueue(device, (struct request){cpu_add_gradients, feed, .slot = into, .other_slot = from,
                                     .name = "add_gradients"});
}

static void queue_norm(struct device *device, const struct feed *feed, float *norm) {
    enqueue(device,
            (struct request){
                .run = cpu_gradient_norm, .feed = feed, .norm = norm, .name = "gradient_norm"});
}

static void queue_update(struct device *device, const struct feed *feed) {
    as_cpu(device)->has_waiting_rows = true;
    enqueue(device, (struct request){.run = run_update, .feed = feed});
}

static void queue_schedule(struct device *device, const struct feed *feed) {
    enqueue(device, (struct request){.run = run_schedule, .feed = feed});
}

static void run_queue(struct worker *worker, void *context) {
    struct cpu *cpu = context;
    for (size_t i = 0; i < cpu->queue.count; i++) {
        const struct request *request = &cpu->queue.items[i];
        double began = cpu_clock(cpu, worker);
        request->run(cpu, worker, request);
        if (request->name)
            cpu_record(cpu, worker, (struct timed_op){"gradient", request->name, ""}, began);
    }
}

static void drain(struct cpu *cpu) {
    if (cpu->queue.count)
        team_run(cpu->team, run_queue, cpu);
    cpu->queue.count = 0;
}

static bool finish(struct device *device, struct error *error) {
    struct cpu *cpu = as_cpu(device);
    drain(cpu);
    return !cpu->failed_call || fail_not_finite(error, cpu->failed_call, cpu->failed_tensor);
}

static char *host_memory(struct device *device, enum ginc_place place) {
    struct cpu *cpu = as_cpu(device);
    if (cpu->has_waiting_rows)
        enqueue(device, (struct request){.run = catch_up});
    cpu->has_waiting_rows = false;
    drain(cpu);
    return place == GINC_WEIGHTS ? cpu->weights : cpu->gradients;
}

const struct ginc_device ginc_cpu = {
    .open = open_cpu,
    .close = close_cpu,
    .init = queue_init,
    .forward = queue_forward,
    .gradient = queue_gradient,
    .add_gradients = queue_addition,
    .gradient_part = queue_gradient_part,
    .add = queue_add,
    .catch_up = queue_catch_up,
    .gradient_norm = queue_norm,
    .update = queue_update,
    .schedule = queue_schedule,
    .finish = finish,
    .memory = host_memory,
    .locate = locate,
};
