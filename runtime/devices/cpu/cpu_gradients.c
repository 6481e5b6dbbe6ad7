/* Adding the gradients of microbatches, and the norm of their sum. Each task takes the same share
 * of the rows of every weight. */
#include "devices/cpu/cpu.h"

#include <math.h>

struct pass {
    struct cpu *cpu;
    struct frame frame, other_frame;
    size_t tasks;
    float *norm;
};

static struct pass begin_pass(struct cpu *cpu, const struct worker *worker,
                              const struct request *request) {
    const struct ginc_entry *entry = cpu->device.entries.gradient;
    return (struct pass){.cpu = cpu,
                         .frame = cpu_frame(cpu, entry, request->feed, request->part.slot),
                         .other_frame = cpu_frame(cpu, entry, request->feed, request->other_slot),
                         .tasks = 2 * worker->count,
                         .norm = request->norm};
}

static void add_share(void *context, size_t task, struct worker *worker) {
    (void)worker;
    const struct pass *pass = context;
    const struct ginc_program *program = pass->frame.program;
    for (size_t i = 0; i < program->weight_count; i++) {
        struct view sum = frame_view(&pass->frame, program->weights[i].gradient);
        struct view term = frame_view(&pass->other_frame, program->weights[i].gradient);
        size_t top = part_start(sum.rows, 1, pass->tasks, task);
        size_t bottom = part_start(sum.rows, 1, pass->tasks, task + 1);
        add_floats(row_of(sum, top), row_of(term, top), (bottom - top) * sum.cols);
    }
}

void cpu_add_gradients(struct cpu *cpu, struct worker *worker, const struct request *request) {
    struct pass pass = begin_pass(cpu, worker, request);
    share_tasks(worker, pass.tasks, add_share, &pass);
}

enum { FLOATS_IN_A_TASK = 1 << 14 };

static void add_chunk(void *context, size_t task, struct worker *worker) {
    (void)worker;
    const struct request *request = context;
    size_t first = task * FLOATS_IN_A_TASK;
    add_floats(request->sum + first, request->term + first,
               min_size(FLOATS_IN_A_TASK, request->count - first));
}

void cpu_add(struct cpu *cpu, struct worker *worker, const struct request *request) {
    (void)cpu;
    share_tasks(worker, divide_up(request->count, FLOATS_IN_A_TASK), add_chunk, (void *)request);
}

/* The rows of a gradient that this shard adds to the norm. Every shard has the tensors of one row,
 * so only shard 0 adds those. */
static struct row_range counted_rows(const struct pass *pass, const struct ginc_weight *weight,
                                     size_t rows) {
    const struct ginc_tensor *tensors = pass->frame.program->tensors;
    struct shard shard = pass->cpu->device.shard;
    if (shard.count > 1 && has_sparse_gradient(pass->frame.program, weight))
        return owned_places(shard, tensors[weight->value].rows, pass->frame.feed->distinct_tokens,
                            rows);
    return owned_rows(shard, rows == 1 && shard.index ? 0 : rows);
}

static void square_share(void *context, size_t task, struct worker *worker) {
    (void)worker;
    const struct pass *pass = context;
    const struct ginc_program *program = pass->frame.program;
    float *squares = pass->cpu->row_squares;
    for (size_t i = 0; i < program->weight_count; i++) {
        struct view gradient = frame_view(&pass->frame, program->weights[i].gradient);
        struct row_range counted = counted_rows(pass, &program->weights[i], gradient.rows);
        size_t rows = counted.end - counted.first;
        size_t bottom = counted.first + part_start(rows, 1, pass->tasks, task + 1);
        for (size_t row = counted.first + part_start(rows, 1, pass->tasks, task); row < bottom;
             row++)
            squares[row] = sum_of_squares(row_of(gradient, row), gradient.cols);
        squares += gradient.rows;
    }
}

/* Rows are added one by one, so leaving out rows of zeros changes nothing. */
static void add_squares(const struct pass *pass) {
    const struct ginc_program *program = pass->frame.program;
    struct shard shard = pass->cpu->device.shard;
    float *squares = pass->cpu->row_squares;
    size_t rows = 0;
    for (size_t i = 0; i < program->weight_count; i++)
        rows += frame_view(&pass->frame, program->weights[i].gradient).rows;
    if (shard.count > 1)
        shard.merge(squares, rows);
    double total = 0;
    for (size_t row = 0; row < rows; row++) {
        total += squares[row];
        squares[row] = 0; /* for the next merge */
    }
    *pass->norm = (float)sqrt(total);
}

void cpu_gradient_norm(struct cpu *cpu, struct worker *worker, const struct request *request) {
    struct pass pass = begin_pass(cpu, worker, request);
    share_tasks(worker, pass.tasks, square_share, &pass);
    if (worker->index == 0)
        add_squares(&pass);
    barrier(worker);
}
