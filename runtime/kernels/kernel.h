/* kernel.h: how the CPU runs one call. A kernel cuts its results into tasks, and any thread may run
 * any task. No sum ever spans two tasks, so the cut does not show in the results.
 *
 * A kernel may load up to KERNEL_SLACK bytes, one widest vector, past the end of a tensor or of its
 * workspace. Those bytes must be readable, and never reach a result. */
#pragma once

#include "ginc/program.h"

enum { KERNEL_SLACK = 64 };

/* A whole tensor, in row order. Only a product's operands and a gather's table may be in 16 bits,
 * and then they have an even number of columns. */
struct view {
    void *data;
    size_t rows, cols;
    enum ginc_dtype dtype;
};

/* Part of a matrix. Its columns and its stride count floats, each of which may hold two 16-bit
 * values. */
struct patch {
    const float *first;
    size_t rows, cols, stride;
};

/* A call, with its tensors' addresses and sizes in this batch. Each thread has its own copy. */
struct job {
    const struct ginc_call *call;
    struct view operands[GINC_MAX_OPERANDS];
    void *loop_args[GINC_MAX_LOOP_ARGS];
    unsigned full_args;   /* bit i: loop argument i is another tensor of the result's shape */
    unsigned narrow_args; /* bit i: it is in 16 bits */
    size_t rows, cols;    /* of the first result */
    size_t first_row;     /* where `rows` start; above 0 only when an update is sharded */
    size_t threads;
    bool adds;                   /* a matmul or sum_rows adds to its result, and does not set it */
    bool is_independent;         /* a phase that need not wait for the one before it */
    size_t row_parts, col_parts; /* the cut: there are row_parts * col_parts tasks */
    struct patch upcoming;       /* this thread's `first_read` in a later call, to prefetch */
};

struct gpu_job;

struct ginc_kernel {
    const char *name;
    size_t result_count;
    /* Sets the job's `row_parts` and `col_parts`. It must read no scratch tensor: a late thread may
     * cut a call that the others have finished, and whose memory they have reused. */
    void (*cut)(struct job *job);
    /* `workspace` is the thread's own, and starts on a cache line. */
    void (*run)(const struct job *job, size_t task, void *workspace);
    /* For a job of the largest size, whose data are null. No example has more than `max_length`
     * rows in any operand. Null if the kernel needs no workspace. */
    size_t (*workspace_bytes)(const struct job *job, size_t max_length);
    /* In place of `cut` and `run`, a kernel may be a series of other kernels' jobs. This sets
     * `part` to number `index` of them, with `call` as its call, or returns false past the last. */
    bool (*phase)(const struct job *job, size_t index, struct job *part, struct ginc_call *call);
    /* Of its matrix products. May be null. */
    double (*flops)(const struct job *job);
    bool ends_with_workspace; /* its last result is a workspace, with no values to keep */
    bool reads_narrow_b;      /* a product whose B may be in either 16-bit type */
    void (*launch)(const struct gpu_job *job); /* a GPU's kernel has this in place of `run` */
    const struct gpu_batcher *batcher;         /* and this, if its calls may be launched together */
    /* The memory that a task reads first. A kernel that has this also prefetches `upcoming`. */
    struct patch (*first_read)(const struct job *job, size_t task);
    /* For a product whose bits depend on a library: its version, and the code that it chose. */
    void (*describe_library)(char *text, size_t size);
};

/* The tensor whose name stands for the call in profiles. */
static inline ginc_id call_result(const struct ginc_call *call) {
    return call->loop_args[0] ? call->loop_args[0] : call->operands[0];
}

/* 2 m k n, for a matmul. */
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

/* Cuts `total` into nearly equal `parts`, at multiples of `unit`. Returns one part's start. */
static inline size_t part_start(size_t total, size_t unit, size_t parts, size_t index) {
    return min_size(divide_up(total, unit) * index / parts * unit, total);
}

/* Each thread first takes its own stretch of consecutive tasks. Returns the first of them. */
static inline size_t stretch_start(size_t tasks, size_t threads, size_t thread) {
    return divide_up(tasks * thread, threads);
}

/* Whether `task` is the last of some thread's stretch. */
static inline bool ends_stretch(size_t tasks, size_t threads, size_t task) {
    return task + 1 == stretch_start(tasks, threads, task * threads / tasks + 1);
}

/* The task's block of the first result. Its edges are at multiples of the two units. */
static inline struct ginc_block task_block(const struct job *job, size_t task, size_t row_unit,
                                           size_t col_unit) {
    size_t row = task / job->col_parts, col = task % job->col_parts;
    return (struct ginc_block){
        .top = job->first_row + part_start(job->rows, row_unit, job->row_parts, row),
        .bottom = job->first_row + part_start(job->rows, row_unit, job->row_parts, row + 1),
        .left = part_start(job->cols, col_unit, job->col_parts, col),
        .right = part_start(job->cols, col_unit, job->col_parts, col + 1),
    };
}

static inline float *row_of(struct view view, size_t row) {
    return (float *)view.data + row * view.cols;
}

/* So many rows of `view`, from `first` on. */
static inline struct view view_rows(struct view view, size_t first, size_t rows) {
    return (struct view){.data = row_of(view, first), .rows = rows, .cols = view.cols};
}

/* Runs the call's fused loop, if it has one, on a block whose values are final. */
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

/* The same, for a product by the call's matmul kernel. */
static inline bool use_product(const struct job *job, struct job *part, struct ginc_call *call,
                               struct ginc_options options, struct job wanted) {
    *call = (struct ginc_call){.kernel = job->call->matmul, .options = options};
    return use_part(job, part, call, wanted);
}

/* How many tasks to make of rows that take only a few operations for each element. */
size_t count_row_tasks(size_t rows, size_t cols, size_t threads);
void cut_by_rows(struct job *job);
/* Calls `set_row` for each of the task's rows, and runs the fused loop while they are in cache. */
void run_by_rows(const struct job *job, size_t task, void (*set_row)(const struct job *, size_t));

/* Where a segment starts among rising ids, or would start if it had rows. */
size_t first_row_of(struct view segments, size_t segment);

/* Sets `*top` to the row's largest x, and returns ln of the sum of e^(x - top). */
float log_sum_of_exponentials(const float *row, size_t count, float *top);

/* Sets `to` to so many of the view's rows, from `first` on, as floats. */
void widen_rows(float *to, struct view view, size_t first, size_t rows);
/* sum[j] += term[j] */
void add_floats(float *sum, const float *term, size_t count);
float sum_of_squares(const float *row, size_t count);
