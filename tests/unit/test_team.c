#include "devices/cpu/team.h"
#include "devices/hazards.h"
#include "support/arena.h"
#include "unit.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { ROUNDS = 600, MOST_TASKS = 12 };

struct round {
    size_t tasks;
    uint32_t awaited;
    atomic_int runs[MOST_TASKS];
    atomic_bool began_early;
};

static struct round rounds[ROUNDS];

static bool is_done(const struct round *round) {
    bool is_all = true;
    for (size_t task = 0; task < round->tasks; task++)
        is_all &= round->runs[task] > 0;
    return is_all;
}

static void run_task(void *context, size_t task, struct worker *worker) {
    struct round *round = context;
    for (ptrdiff_t back = 0; back < round - rounds && back < 2 * (ptrdiff_t)OPEN_ROUNDS; back++)
        if ((back >= OPEN_ROUNDS || round->awaited >> back & 1) && !is_done(round - 1 - back))
            round->began_early = true;
    if ((task + worker->index) % 3 == 0)
        sched_yield(); /* so that others overtake */
    round->runs[task]++;
}

static void run_rounds(struct worker *worker, void *context) {
    (void)context;
    for (struct round *round = rounds; round < rounds + ROUNDS; round++) {
        await_rounds(worker, round->awaited);
        offer_tasks(worker, round->tasks, run_task, round);
    }
}

TEST(each_task_runs_once_and_after_those_that_it_awaits) {
    uint64_t seed = 1;
    for (size_t threads = 9; threads; threads--) { /* libomp leaks when a team grows */
        for (size_t i = 0; i < ROUNDS; i++)
            rounds[i] = (struct round){draw_between(&seed, 0, MOST_TASKS),
                                       draw(&seed) < 0.2 ? 1u << draw_between(&seed, 0, 31) : 0};
        struct team *team = team_create(threads);
        team_run(team, run_rounds, NULL);
        team_destroy(team);
        for (size_t i = 0; i < ROUNDS; i++) {
            CHECK(!rounds[i].began_early, "round %zu began early on %zu threads", i, threads);
            for (size_t task = 0; task < rounds[i].tasks; task++)
                assert_int_equal(rounds[i].runs[task], 1);
        }
    }
}

TEST(a_call_waits_for_what_it_reads_and_for_readers_of_what_it_overwrites) {
    enum { TOKENS = 1, EXAMPLES };
    enum { WEIGHT = 1, X, A, B, OVER_X, OTHER_REGION };
    const struct ginc_tensor tensors[] = {
        [WEIGHT] = {"weight", GINC_WEIGHTS, 0, GINC_FIXED, 4, 4},
        [X] = {"x", GINC_SCRATCH, 0, TOKENS, .cols = 4},
        [A] = {"a", GINC_SCRATCH, 16, TOKENS, .cols = 4},
        [B] = {"b", GINC_SCRATCH, 32, TOKENS, .cols = 4},
        [OVER_X] = {"over_x", GINC_SCRATCH, 12, TOKENS, .cols = 1},
        [OTHER_REGION] = {"other_region", GINC_SCRATCH, 0, EXAMPLES, .cols = 4},
    };
    const struct ginc_call calls[] = {
        {.operands = {X, WEIGHT}},
        {.operands = {A, X, WEIGHT}},
        {.operands = {B}, .loop_args = {X}},
        {.operands = {OTHER_REGION, WEIGHT}},
        {.loop_args = {OVER_X}},
    };
    struct ginc_entry entry = {calls, COUNT_OF(calls)};
    struct ginc_program program = {tensors, COUNT_OF(tensors)};
    uint32_t *found = find_hazards(&program, &entry, false);
    assert_memory_equal(found, ((uint32_t[]){0, 1, 2, 0, 2 | 4 | 8}), sizeof(uint32_t[5]));
    free(found);
    found = find_hazards(&program, &entry, true);
    assert_int_equal(found[3], 2 | 4);
    free(found);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_runs_once_and_after_those_that_it_awaits),
        cmocka_unit_test(a_call_waits_for_what_it_reads_and_for_readers_of_what_it_overwrites),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
