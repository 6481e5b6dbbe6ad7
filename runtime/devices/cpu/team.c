#include "devices/cpu/team.h"

#include "kernels/kernel.h"
#include "support/memory.h"

#include <omp.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { SPINS_BEFORE_YIELDING = 400 };

/* Padded so that two never share a cache line. */
struct counter {
    atomic_size_t value;
    char padding[128 - sizeof(atomic_size_t)];
};

struct team {
    size_t threads;
    struct counter *taken; /* of each worker's stretches */
    char padding[128];
    struct counter arrivals; /* at all barriers so far */
    struct counter done[OPEN_ROUNDS];
};

struct team *team_create(size_t threads) {
    struct team *team = allocate(1, sizeof *team);
    team->threads = threads;
    team->taken = allocate(threads, sizeof *team->taken);
    return team;
}

void team_destroy(struct team *team) {
    free(team->taken);
    free(team);
}

void team_run(struct team *team, void (*body)(struct worker *, void *), void *context) {
    atomic_store(&team->arrivals.value, 0);
    for (size_t i = 0; i < team->threads; i++)
        atomic_store_explicit(&team->taken[i].value, 0, memory_order_relaxed);
    for (size_t i = 0; i < OPEN_ROUNDS; i++)
        atomic_store_explicit(&team->done[i].value, 0, memory_order_relaxed);
#pragma omp parallel num_threads((int)team->threads)
    {
        struct worker worker = {.team = team,
                                .index = (size_t)omp_get_thread_num(),
                                .count = (size_t)omp_get_num_threads()};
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

/* Spins, because OpenMP's own waits make a system call each time, which slows a small model's step.
 */
static void await_count(struct counter *counter, size_t count) {
    for (size_t spins = 0; atomic_load_explicit(&counter->value, memory_order_acquire) < count;
         spins++)
        if (spins < SPINS_BEFORE_YIELDING)
            relax();
        else
            sched_yield();
}

void await_rounds(struct worker *worker, uint32_t rounds) {
    for (; rounds; rounds &= rounds - 1) {
        size_t slot = (worker->rounds - 1 - (size_t)__builtin_ctz(rounds)) % OPEN_ROUNDS;
        await_count(&worker->team->done[slot], worker->due[slot]);
    }
}

/* The counters are never reset within a run, so a worker that has fallen behind sees that others
 * have taken its tasks. */
void offer_tasks(struct worker *worker, size_t task_count, task_function *run, void *context) {
    await_rounds(worker, 1u << (OPEN_ROUNDS - 1));
    size_t slot = worker->rounds++ % OPEN_ROUNDS, workers = worker->count, finished = 0;
    worker->due[slot] += task_count;
    for (size_t i = 0; i < STRETCHES_TRIED && i < workers; i++) {
        size_t owner = (worker->index + i) % workers, first = worker->passed[i];
        size_t begin = stretch_start(task_count, workers, owner);
        size_t end = stretch_start(task_count, workers, owner + 1);
        worker->passed[i] += end - begin;
        atomic_size_t *taken = &worker->team->taken[owner].value;
        for (size_t next; (next = atomic_load(taken)) < worker->passed[i];) {
            if (atomic_compare_exchange_weak(taken, &next, next + 1)) {
                run(context, begin + next - first, worker);
                finished++;
            }
        }
    }
    if (finished)
        atomic_fetch_add_explicit(&worker->team->done[slot].value, finished, memory_order_release);
}

void barrier(struct worker *worker) {
    atomic_fetch_add_explicit(&worker->team->arrivals.value, 1, memory_order_release);
    await_count(&worker->team->arrivals, ++worker->barriers * worker->count);
}

void share_tasks(struct worker *worker, size_t task_count, task_function *run, void *context) {
    offer_tasks(worker, task_count, run, context);
    barrier(worker);
}
