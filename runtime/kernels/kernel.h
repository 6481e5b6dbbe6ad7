/* kernel.h: how the CPU runs one call. A kernel cuts its results into tasks, and any thread may run
 * any task. No sum ever spans two tasks, so the cut does not show in the results.
 *
 * A kernel may read, but never uses, up to KERNEL_SLACK bytes past the end of a tensor. */
#pragma once

#include "ginc/program.h"

enum { KERNEL_SLACK = 64 };

struct view {
    void *data;
    size_t rows, cols;
};

/* Part of a matrix. The stride counts floats. */
struct patch {
    const float *first;
    size_t rows, cols, stride;
};

/* A call with its tensors found. Each thread makes its own copy. */
struct job {
    const struct ginc_call *call;
    struct view operands[GINC_MAX_OPERANDS];
    void *loop_args[GINC_MAX_LOOP_ARGS];
    unsigned full_args; /* bit i: that argument is a further tensor of the result's shape */
    size_t rows, cols;  /* of the first result */
    size_t first_row;   /* of those rows, where an update covers only a shard */
    size_t threads;
    bool adds;                   /* a product or a sum of rows goes on from what its result holds */
    bool is_independent;         /* a phase that need not wait for the one before it */
    size_t row_parts, col_parts; /* the cut: there are row_parts * col_parts tasks */
    struct patch upcoming;       /* the `first_read` that awaits this thread in a later call */
};

struct gpu_job;

struct ginc_kernel {
    const char *name;
    size_t result_count;
    void (*cut)(struct job *job);
    /* `workspace` is the thread's own, and starts on a cache line. */
    void (*run)(const struct job *job, size_t task, void *workspace);
    /* For a job of the largest size, whose data are null. May be null, for none. */
    size_t (*workspace_bytes)(const struct job *job, size_t max_length);
    /* A kernel may be a series of others instead. This fills in number `index` of them, whose call
     * it keeps in `call`, and returns false past the last. */
    bool (*phase)(const struct job *job, size_t index, struct job *part, struct ginc_call *call);
    /* Of its products, once it has been cut. May be null. */
    double (*flops)(const struct job *job);
    bool ends_with_room;                       /* its last result is only room to work in */
    void (*launch)(const struct gpu_job *job); /* a GPU's kernel has this in place of `run` */
    /* What a task cannot start without. A kernel that has this fetches `upcoming` as it ends. */
    struct patch (*first_read)(const struct job *job, size_t task);
};

/* The tensor that a call is known by. */
static inline ginc_id call_result(const struct ginc_call *call) {
    return call->loop_args[0] ? call->loop_args[0] : call->operands[0];
}

static inline double product_flops(const struct job *job) {
    return 2.0 * (double)job->operands[1].rows * (double)job->operands[1].cols * (double)job->cols;
}

static inline size_t min_size(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline size_t divide_up(size_t n, size_t divisor) {
    return (n + divisor - 1) / divisor;
}

static inline size_t round_up(size_t n, size_t unit) {
    return divide_up(n, unit) * unit;
}

/* Where part `index` of `parts` even ones starts. Each starts at a multiple of `unit`. */
static inline size_t part_start(size_t total, size_t unit, size_t parts, size_t index) {
    return min_size(divide_up(total, unit) * index / parts * unit, total);
}

/* Each thread starts on its own stretch of the tasks, which begins here. */
static inline size_t stretch_start(size_t tasks, size_t threads, size_t thread) {
    return divide_up(tasks * thread, threads);
}

static inline bool ends_stretch(size_t tasks, size_t threads, size_t task) {
    return task + 1 == stretch_start(tasks, threads, task * threads / tasks + 1);
}

static inline struct ginc_block task_block(const struct job *job, size_t task, size_t row_unit,
                                           size_t col_unit) {
    size_t row = task / job->col_parts, col = task % job->col_parts;
    return (struct ginc_block){
        job->first_row + part_start(job->rows, row_unit, job->row_parts, row),
        job->first_row + part_start(job->rows, row_unit, job->row_parts, row + 1),
        part_start(job->cols, col_unit, job->col_parts, col),
        part_start(job->cols, col_unit, job->col_parts, col + 1),
    };
}

static inline float *row_of(struct view view, size_t row) {
    return (float *)view.data + row * view.cols;
}

static inline void finish_block(const struct job *job, struct ginc_block block) {
    if (job->call->loop)
        job->call->loop(job->loop_args, &block);
}

/* For `phase`: makes `*part` the job `wanted`, as a part of `job`. Returns true. */
static inline bool use_part(const struct job *job, struct job *part, const struct ginc_call *call,
                            struct job wanted) {
    *part = wanted;
    part->call = call;
    part->rows = part->operands[0].rows;
    part->cols = part->operands[0].cols;
    part->threads = job->threads;
    return true;
}

static inline bool use_product(const struct job *job, struct job *part, struct ginc_call *call,
                               struct ginc_options options, struct job wanted) {
    *call = (struct ginc_call){job->call->matmul, .options = options};
    return use_part(job, part, call, wanted);
}

/* How many tasks are worth making of so many rows of light work. */
size_t count_row_tasks(size_t rows, size_t cols, size_t threads);
void cut_by_rows(struct job *job);
/* Calls `set_row` for each of the task's rows, and the call's loop while they are still in cache.
 */
void run_by_rows(const struct job *job, size_t task, void (*set_row)(const struct job *, size_t));

/* ln of the sum of e^x along a row, less `*top`, which it sets to the largest x. */
float log_sum_of_exponentials(const float *row, size_t count, float *top);

/* For the sum and the norm of gradients. */
void add_floats(float *sum, const float *term, size_t count);
float sum_of_squares(const float *row, size_t count);
