/* team.h: the threads. All of them run the same function, and meet at each `share_tasks`. */
#pragma once

#include <stddef.h>

struct team;

struct worker {
    struct team *team;
    size_t index, count;
    size_t meetings; /* the same for all workers */
};

struct team *team_create(size_t threads);
void team_destroy(struct team *team);
void team_run(struct team *team, void (*body)(struct worker *worker, void *context), void *context);

/* Runs each task once, and returns when all are done. A worker starts on its own stretch of them,
 * so that it keeps meeting the same rows, and then helps its neighbours. With no tasks, they
 * only meet. */
void share_tasks(struct worker *worker, size_t task_count,
                 void (*run)(void *context, size_t task, struct worker *worker), void *context);
