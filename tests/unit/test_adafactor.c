/* Adafactor's graph in float64, against values from T5X. */
#include "experiment/experiment.h"
#include "reference.h"
#include "support/text.h"
#include "unit.h"

#include <string.h>

struct trial {
    struct diag diag;
    struct world world;
};

static double *values_of(struct trial *trial, const char *name) {
    return ((struct matrix *)map_get(&trial->world.leaves, name))->at;
}

/* One weight, "w". Every tensor starts as zeros, and the rate is 0.1. */
static struct trial *begin_trial(struct arena *arena, struct shape shape, bool is_factored,
                                 double max_grad_norm) {
    struct trial *trial = NEW(arena, struct trial);
    trial->diag = diag_create(arena, stderr);
    struct weights *weights = weights_create(arena);
    weight(graph_create(&trial->diag, weights, true),
           (struct weight_spec){.name = "w", .rows = shape.rows, .cols = shape.cols});
    struct experiment experiment = {.diag = &trial->diag,
                                    .arena = arena,
                                    .optimizer = {.rule = &adafactor_rule,
                                                  .factored = is_factored,
                                                  .multiply_by_parameter_scale = true,
                                                  .decay_rate = 0.8,
                                                  .epsilon1 = 1e-30,
                                                  .epsilon2 = 1e-3,
                                                  .clipping_threshold = 1},
                                    .schedule = {.build = flat_rate, .peak = 0.1},
                                    .max_grad_norm = max_grad_norm};
    struct graph *g = build_update(&experiment, weights);
    trial->world = (struct world){.graph = g, .leaves = {.arena = arena}};
    for (size_t id = 0; id < g->nodes.count; id++) {
        const struct node *node = g->nodes.items[id];
        struct matrix zeros = new_matrix(&trial->world, node->shape);
        if (node->op->kind == OP_LEAF)
            *map_slot(&trial->world.leaves, node->name) = arena_copy(arena, &zeros, sizeof zeros);
    }
    return trial;
}

static void update(struct trial *trial) {
    const struct graph *g = trial->world.graph;
    const struct matrix *values = evaluate_reference(&trial->world);
    for (size_t id = 0; id < g->nodes.count; id++)
        if (is_stored(g->nodes.items[id]))
            *(struct matrix *)map_get(&trial->world.leaves, g->nodes.items[id]->home->name) =
                values[id];
    ++*values_of(trial, "updates_done");
}

static void fill(struct trial *trial, const char *name, double value) {
    const struct matrix *m = map_get(&trial->world.leaves, name);
    for (size_t i = 0; m && i < m->rows * m->cols; i++)
        m->at[i] = value;
}

/* T5X's v_row runs along the shorter side, which here is the columns. */
TEST(one_update_from_a_given_state) {
    static const struct {
        bool is_factored;
        double max_grad_norm, v_row, v_col;
    } known[] = {
        {true, 0, 0.9574349, 0.6169143}, {true, 1, 0.478811, 0.13829}, {false, 0, 0.787174}};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        struct arena *arena = arena_create();
        struct trial *trial =
            begin_trial(arena, fixed_shape(3, 2), known[i].is_factored, known[i].max_grad_norm);
        const char *ones[] = {"w", "w.grad", "updates_done"};
        for (size_t j = 0; j < COUNT_OF(ones); j++)
            fill(trial, ones[j], 1);
        fill(trial, "gradient_norm", 2.449489743);
        fill(trial, "w.exp_avg_sq_col", 0.9);
        fill(trial, "w.exp_avg_sq_row", 0.1);
        fill(trial, "w.exp_avg_sq", 0.5);
        update(trial);
        assert_float_equal(values_of(trial, "w")[5], 0.9, 1e-6);
        assert_float_equal(
            *values_of(trial, known[i].is_factored ? "w.exp_avg_sq_col" : "w.exp_avg_sq"),
            known[i].v_row, 1e-6);
        if (known[i].is_factored)
            assert_float_equal(*values_of(trial, "w.exp_avg_sq_row"), known[i].v_col, 1e-6);
        arena_destroy(arena);
    }
}

TEST(two_updates_from_the_start) {
    static const double first[] = {1, -2, 3, 0.5, 0, -1};
    static const double gradients[][6] = {{0.1, 0.2, -0.3, 0.4, -0.5, 0.6},
                                          {1, 0, -1, 0.5, 2, 0.25}};
    static const double known[][6] = {
        {0.6295701, -2.159426, 3.364482, 0.1661525, -0.0476174, -1.2516917},
        {0.6494336, -2.1509547, 3.431947, 0.2491626, -0.0280835, -1.1960686}};
    for (size_t is_factored = 0; is_factored < 2; is_factored++) {
        struct arena *arena = arena_create();
        struct trial *trial = begin_trial(arena, fixed_shape(2, 3), is_factored, 0);
        memcpy(values_of(trial, "w"), first, sizeof first);
        for (size_t step = 0; step < COUNT_OF(gradients); step++) {
            memcpy(values_of(trial, "w.grad"), gradients[step], sizeof first);
            update(trial);
        }
        for (size_t i = 0; i < COUNT_OF(first); i++)
            assert_float_equal(values_of(trial, "w")[i], known[is_factored][i], 1e-6);
        arena_destroy(arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_update_from_a_given_state),
        cmocka_unit_test(two_updates_from_the_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
