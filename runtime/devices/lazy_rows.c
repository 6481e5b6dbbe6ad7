#include "devices/lazy_rows.h"

#include "support/memory.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_WAIT = 32, FLOATS_IN_CACHE = 2048 };

enum role { ROLE_SCALAR, ROLE_TABLE, ROLE_GRADIENT };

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

    /* Both count modulo 256, which is enough since no row waits that long. */
    uint8_t steps, *steps_by_row;
    float history[LONGEST_WAIT][GINC_MAX_LOOP_ARGS]; /* the scalars, by step */
};

struct lazy_rows *lazy_rows_create(struct device *device, const struct ginc_call *call) {
    const struct ginc_program *program = device->program;
    struct lazy_rows *table = allocate(1, sizeof *table);
    table->loop = call->loop;
    for (size_t i = 0; i < GINC_MAX_LOOP_ARGS && call->loop_args[i]; i++, table->arg_count++) {
        const struct ginc_tensor *tensor = &program->tensors[call->loop_args[i]];
        if (tensor->place == GINC_GRADIENTS) {
            table->roles[i] = ROLE_GRADIENT;
        } else if (tensor->place == GINC_WEIGHTS || tensor->place == GINC_STATE) {
            table->roles[i] = ROLE_TABLE;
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
    return table;
}

void lazy_rows_destroy(struct lazy_rows *table) {
    free(table->zeros);
    free(table->steps_by_row);
    free(table);
}

/* Applies their next update to `count` rows that have all had the same number. */
static void step_rows(struct lazy_rows *table, size_t row, size_t count, float *gradient) {
    uint8_t step = table->steps_by_row[row];
    void *args[GINC_MAX_LOOP_ARGS];
    for (size_t i = 0; i < table->arg_count; i++)
        args[i] = table->roles[i] == ROLE_TABLE      ? table->tables[i] + row * table->cols
                  : table->roles[i] == ROLE_GRADIENT ? gradient
                                                     : &table->history[step % LONGEST_WAIT][i];
    table->loop(args, &(struct ginc_block){0, count, 0, table->cols});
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
        catch_up(table, begin, end);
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
    return (struct pass){table, rows,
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

static void record_scalars(void *context, size_t task, struct worker *worker) {
    (void)task, (void)worker;
    struct lazy_rows *table = ((struct scalars *)context)->table;
    void *const *args = ((struct scalars *)context)->args;
    for (size_t i = 0; i < table->arg_count; i++)
        if (table->roles[i] == ROLE_SCALAR)
            memcpy(&table->history[table->steps % LONGEST_WAIT][i], args[i], sizeof(float));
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
