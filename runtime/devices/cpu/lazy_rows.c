#include "devices/cpu/lazy_rows.h"

#include "support/memory.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_WAIT = 32, FLOATS_IN_CACHE = 2048, IDLE_FLOATS = 4096, MOST_IDLE_ROWS = 64 };

_Static_assert(256 % LONGEST_WAIT == 0 && LONGEST_WAIT < 256, "steps are counted in a byte");

enum role { ROLE_SCALAR, ROLE_WEIGHTS, ROLE_STATE, ROLE_GRADIENT };

struct lazy_rows {
    ginc_loop *loop;
    size_t arg_count;
    enum role roles[GINC_MAX_LOOP_ARGS];
    float *tables[GINC_MAX_LOOP_ARGS];
    size_t rows, cols;
    struct shard shard;
    struct row_range owned;
    size_t rows_in_cache; /* that many are taken through their missed steps together */
    float *zeros;

    ginc_loop *idle_loop;                                 /* may be null */
    size_t idle_arg_count, idle_args[GINC_MAX_LOOP_ARGS]; /* as places among the other's */
    float *trial_rows;                                    /* one for each argument */

    /* Both count modulo 256, which is enough since no row waits that long. */
    uint8_t steps, *steps_by_row;
    float history[LONGEST_WAIT][GINC_MAX_LOOP_ARGS]; /* the scalars, by step */
};

static bool names_gradient(const struct ginc_program *program, const struct ginc_call *call) {
    bool is_named = false;
    for (size_t i = 0; i < GINC_MAX_LOOP_ARGS; i++)
        is_named |= program->tensors[call->loop_args[i]].place == GINC_GRADIENTS;
    return is_named;
}

static void adopt_idle_loop(struct lazy_rows *table, const struct ginc_call *own,
                            const struct ginc_call *idle) {
    table->idle_loop = idle->loop;
    table->trial_rows = allocate(table->arg_count * table->cols, sizeof(float));
    for (size_t i = 0; i < table->arg_count && idle->loop_args[i]; i++, table->idle_arg_count++)
        while (own->loop_args[table->idle_args[i]] != idle->loop_args[i])
            table->idle_args[i]++;
}

struct lazy_rows *lazy_rows_create(struct device *device, size_t call_index) {
    const struct ginc_program *program = device->program;
    const struct ginc_call *call = &device->entries.update->calls[call_index];
    if (call->kernel != &ginc_map_rows || !names_gradient(program, call))
        return NULL;
    struct lazy_rows *table = allocate(1, sizeof *table);
    table->loop = call->loop;
    for (size_t i = 0; i < GINC_MAX_LOOP_ARGS && call->loop_args[i]; i++, table->arg_count++) {
        const struct ginc_tensor *tensor = &program->tensors[call->loop_args[i]];
        if (tensor->place == GINC_GRADIENTS) {
            table->roles[i] = ROLE_GRADIENT;
        } else if (tensor->place == GINC_WEIGHTS || tensor->place == GINC_STATE) {
            table->roles[i] = tensor->place == GINC_STATE ? ROLE_STATE : ROLE_WEIGHTS;
            table->tables[i] = device->ops->locate(device, call->loop_args[i], 0);
        }
    }
    table->rows = program->tensors[call->loop_args[0]].rows;
    table->cols = program->tensors[call->loop_args[0]].cols;
    table->shard = device->shard;
    table->owned = owned_rows(device->shard, table->rows);
    table->rows_in_cache = divide_up(FLOATS_IN_CACHE, table->cols);
    table->zeros = allocate(table->rows_in_cache * table->cols, sizeof(float));
    table->steps_by_row = allocate(table->rows, 1);
    if (call_index + 1 < device->entries.update->call_count && call[1].kernel == &ginc_map_rows &&
        !names_gradient(program, &call[1]) && table->cols <= IDLE_FLOATS)
        adopt_idle_loop(table, call, &call[1]);
    return table;
}

void lazy_rows_destroy(struct lazy_rows *table) {
    free(table->zeros);
    free(table->trial_rows);
    free(table->steps_by_row);
    free(table);
}

/* Applies the next update to `count` adjacent rows, which have all had the same number of updates.
 */
static void step_rows(struct lazy_rows *table, size_t row, size_t count, float *gradient) {
    uint8_t step = table->steps_by_row[row];
    void *args[GINC_MAX_LOOP_ARGS];
    for (size_t i = 0; i < table->arg_count; i++)
        args[i] = table->tables[i]                   ? table->tables[i] + row * table->cols
                  : table->roles[i] == ROLE_GRADIENT ? gradient
                                                     : &table->history[step % LONGEST_WAIT][i];
    table->loop(args, &(struct ginc_block){.bottom = count, .right = table->cols});
    memset(table->steps_by_row + row, (uint8_t)(step + 1), count);
}

static void catch_up(struct lazy_rows *table, size_t row, size_t end) {
    const uint8_t *steps = table->steps_by_row;
    for (size_t count; row < end; row += count) {
        count = 1;
        while (count < table->rows_in_cache && row + count < end &&
               steps[row + count] == steps[row])
            count++;
        while (steps[row] != table->steps)
            step_rows(table, row, count, table->zeros);
    }
}

/* It compares bits, since the idle loop assumes +0, and -0 may give another result. */
static bool has_no_state(const struct lazy_rows *table, size_t row) {
    for (size_t i = 0; i < table->arg_count; i++)
        if (table->roles[i] == ROLE_STATE && memcmp(table->tables[i] + row * table->cols,
                                                    table->zeros, table->cols * sizeof(float)) != 0)
            return false;
    return true;
}

/* Catches up idle rows that have had the same number of updates. They are copied side by side, so
 * that one call of the loop takes them all through a step. */
static void catch_up_idle(struct lazy_rows *table, const size_t *rows, size_t count) {
    _Alignas(64) float joined[IDLE_FLOATS];
    float *weights = table->tables[table->idle_args[0]];
    size_t cols = table->cols;
    for (size_t i = 0; i < count; i++)
        memcpy(joined + i * cols, weights + rows[i] * cols, cols * sizeof(float));
    for (uint8_t step = table->steps_by_row[rows[0]]; step != table->steps; step++) {
        void *args[GINC_MAX_LOOP_ARGS] = {joined};
        for (size_t i = 1; i < table->idle_arg_count; i++)
            args[i] = &table->history[step % LONGEST_WAIT][table->idle_args[i]];
        table->idle_loop(args, &(struct ginc_block){.bottom = count, .right = cols});
    }
    for (size_t i = 0; i < count; i++) {
        memcpy(weights + rows[i] * cols, joined + i * cols, cols * sizeof(float));
        table->steps_by_row[rows[i]] = table->steps;
    }
}

/* Takes the idle rows first, and then whatever is left. */
static void catch_up_slice(struct lazy_rows *table, size_t begin, size_t end) {
    const uint8_t *steps = table->steps_by_row;
    size_t idle[MOST_IDLE_ROWS], most = min_size(MOST_IDLE_ROWS, IDLE_FLOATS / table->cols);
    for (size_t row = begin; table->idle_loop && row < end;) {
        size_t count = 0;
        for (; row < end && count < most; row++) {
            if (steps[row] == table->steps || !has_no_state(table, row))
                continue;
            if (count && steps[row] != steps[idle[0]])
                break;
            idle[count++] = row;
        }
        if (count)
            catch_up_idle(table, idle, count);
    }
    catch_up(table, begin, end);
}

struct pass {
    struct lazy_rows *table;
    const int32_t *rows;
    struct row_range range; /* of that list, or with no list of the table */
    size_t tasks;
    float *gradient; /* null to catch up only */
};

static void run_pass(void *context, size_t task, struct worker *worker) {
    (void)worker;
    const struct pass *pass = context;
    struct lazy_rows *table = pass->table;
    size_t count = pass->range.end - pass->range.first;
    size_t begin = pass->range.first + part_start(count, 1, pass->tasks, task);
    size_t end = pass->range.first + part_start(count, 1, pass->tasks, task + 1);
    if (!pass->rows) {
        catch_up_slice(table, begin, end);
        return;
    }
    for (size_t i = begin; i < end; i++) {
        size_t row = (size_t)pass->rows[i];
        catch_up(table, row, row + 1);
        if (pass->gradient)
            step_rows(table, row, 1, pass->gradient + i * table->cols);
    }
}

static void share_pass(struct worker *worker, struct pass pass) {
    pass.tasks =
        count_row_tasks(pass.range.end - pass.range.first, pass.table->cols, worker->count);
    share_tasks(worker, pass.tasks, run_pass, &pass);
}

static struct pass listed_pass(struct lazy_rows *table, const int32_t *rows, size_t count) {
    return (struct pass){.table = table,
                         .rows = rows,
                         .range = owned_places(table->shard, table->rows, rows, count)};
}

void lazy_rows_catch_up(struct lazy_rows *table, struct worker *worker, const int32_t *rows,
                        size_t count) {
    share_pass(worker, rows ? listed_pass(table, rows, count)
                            : (struct pass){table, .range = table->owned});
}

struct scalars {
    struct lazy_rows *table;
    void *const *args;
};

/* Whether a step with these scalars leaves an idle row's state as it is. One row answers for all,
 * since that state does not depend on the weights. */
static bool keeps_rows_idle(const struct lazy_rows *table, void *const *step_args) {
    void *args[GINC_MAX_LOOP_ARGS];
    size_t bytes = table->cols * sizeof(float);
    for (size_t i = 0; i < table->arg_count; i++)
        args[i] = table->roles[i] == ROLE_SCALAR
                      ? step_args[i]
                      : memset(table->trial_rows + i * table->cols, 0, bytes);
    table->loop(args, &(struct ginc_block){.bottom = 1, .right = table->cols});
    for (size_t i = 0; i < table->arg_count; i++)
        if (table->roles[i] == ROLE_STATE && memcmp(args[i], table->zeros, bytes) != 0)
            return false;
    return true;
}

static void record_scalars(void *context, size_t task, struct worker *worker) {
    (void)task, (void)worker;
    struct lazy_rows *table = ((struct scalars *)context)->table;
    void *const *args = ((struct scalars *)context)->args;
    for (size_t i = 0; i < table->arg_count; i++)
        if (table->roles[i] == ROLE_SCALAR)
            memcpy(&table->history[table->steps % LONGEST_WAIT][i], args[i], sizeof(float));
    if (table->idle_loop && !keeps_rows_idle(table, args))
        table->idle_loop = NULL;
}

static void count_step(void *table, size_t task, struct worker *worker) {
    (void)task, (void)worker;
    ((struct lazy_rows *)table)->steps++;
}

void lazy_rows_update(struct lazy_rows *table, struct worker *worker, void *const *args,
                      const int32_t *rows, size_t count) {
    struct pass touched = listed_pass(table, rows, count);
    for (size_t i = 0; i < table->arg_count; i++)
        if (table->roles[i] == ROLE_GRADIENT)
            touched.gradient = args[i];
    share_tasks(worker, 1, record_scalars, &(struct scalars){table, args});
    share_pass(worker, touched);
    share_tasks(worker, 1, count_step, table);

    size_t slice = table->steps % LONGEST_WAIT;
    size_t first = table->owned.first, owned = table->owned.end - first;
    struct row_range range = {first + part_start(owned, 1, LONGEST_WAIT, slice),
                              first + part_start(owned, 1, LONGEST_WAIT, slice + 1)};
    share_pass(worker, (struct pass){table, .range = range});
}
