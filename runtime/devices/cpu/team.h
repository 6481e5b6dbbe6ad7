/* team.h: the threads. All of them run the same function, and so go through the same rounds of
 * tasks in the same order. Each task is run once. A worker starts on its own stretch of a round's
 * tasks, so that the same rows stay in its cache, and then takes tasks from its neighbours'. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { OPEN_ROUNDS = 32, STRETCHES_TRIED = 4 };

struct team;

/* Every worker's copy goes through the same values, except for `index` and `passed`. */
struct worker {
    struct team *team;
    size_t index, count;
    size_t barriers, rounds;
    size_t due[OPEN_ROUNDS];        /* tasks offered so far, by round modulo OPEN_ROUNDS */
    size_t passed[STRETCHES_TRIED]; /* tasks of past rounds, in its stretch and its neighbours' */
};

typedef void task_function(void *context, size_t task, struct worker *worker);

struct team *team_create(size_t threads);
void team_destroy(struct team *team);
void team_run(struct team *team, void (*body)(struct worker *worker, void *context), void *context);

/* A round. Returns when the worker finds no task to start; others may still be running theirs. */
void offer_tasks(struct worker *worker, size_t task_count, task_function *run, void *context);
/* Waits for the tasks of some rounds. Bit 0 stands for the latest, and bit 1 for the one before.
 * Those too old to have a bit are done already. */
void await_rounds(struct worker *worker, uint32_t rounds);
/* Waits until every worker is here, and so until every task is done. */
void barrier(struct worker *worker);
/* A round, and then a barrier. */
void share_tasks(struct worker *worker, size_t task_count, task_function *run, void *context);
