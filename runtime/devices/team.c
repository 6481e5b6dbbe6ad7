#include "devices/team.h"

#include "support/memory.h"

#include <omp.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { NEIGHBOURS_HELPED = 3, SPINS_BEFORE_YIELDING = 400 };

/* Padded so that two never share a cache line. */
struct counter {
    atomic_size_t value;
    char padding[128 - sizeof(atomic_size_t)];
};

struct team {
    size_t threads;
    struct counter *taken; /* two for each worker: one in use, one being reset for the next time */
    char padding[128];
    struct counter arrivals; /* at all meetings so far */
};

struct team *team_create(size_t threads) {
    struct team *team = allocate(1, sizeof *team);
    team->threads = threads;
    team->taken = allocate(2 * threads, sizeof *team->taken);
    return team;
}

void team_destroy(struct team *team) {
    free(team->taken);
    free(team);
}

void team_run(struct team *team, void (*body)(struct worker *, void *), void *context) {
    atomic_store(&team->arrivals.value, 0);
    for (size_t i = 0; i < team->threads; i++)
        atomic_store_explicit(&team->taken[2 * i].value, 0, memory_order_relaxed);
#pragma omp parallel num_threads((int)team->threads)
    {
        struct worker worker = {team, (size_t)omp_get_thread_num(), (size_t)omp_get_num_threads(),
                                0};
        body(&worker, context);
    }
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* OpenMP's own barrier makes a system call each time, which a step of a small model would feel. */
static void meet(struct worker *worker) {
    atomic_size_t *arrivals = &worker->team->arrivals.value;
    size_t everyone = ++worker->meetings * worker->count;
    atomic_fetch_add_explicit(arrivals, 1, memory_order_release);
    for (size_t spins = 0; atomic_load_explicit(arrivals, memory_order_acquire) < everyone; spins++)
        if (spins < SPINS_BEFORE_YIELDING)
            relax();
        else
            sched_yield();
}

void share_tasks(struct worker *worker, size_t task_count,
                 void (*run)(void *, size_t, struct worker *), void *context) {
    struct counter *taken = worker->team->taken;
    size_t turn = worker->meetings % 2, workers = worker->count;
    atomic_store_explicit(&taken[2 * worker->index + !turn].value, 0, memory_order_relaxed);
    /* With one task each, there is nothing to help with. */
    size_t stretches = task_count > workers ? NEIGHBOURS_HELPED + 1 : 1;
    for (size_t i = 0; i < stretches && i < workers; i++) {
        size_t owner = (worker->index + i) % workers, task;
        size_t begin = (task_count * owner + workers - 1) / workers;
        size_t end = (task_count * (owner + 1) + workers - 1) / workers;
        atomic_size_t *next = &taken[2 * owner + turn].value;
        while ((task = begin + atomic_fetch_add_explicit(next, 1, memory_order_relaxed)) < end)
            run(context, task, worker);
    }
    meet(worker);
}
