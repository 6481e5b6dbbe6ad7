/* What lowering declares, and the formulas that it writes. */
#include "loops/program.h"
#include "passes/passes.h"
#include "samples.h"
#include "unit.h"

#include <math.h>

static double count_pairs(const struct batch_size *batch) {
    return 7 * per_example.rows(batch);
}

/* None of these is known to ginc. */
static const struct dim per_pair = {.name = "pairs", .rows = count_pairs, .parent = &per_example};
static const struct port pair_features = {"pair_features", &per_pair};
static const struct loss pair_loss = {
    .name = "pair_loss", .output = "pair_losses", .weights = {"pair_weights", &per_pair}};

static struct loop_program *lower_alone(struct graph *g) {
    static const struct batch_size largest = {.examples = 5, .microbatches = 2, .length = 9};
    struct entry_graph entry = {.name = "gradient", .graph = g, .largest = &largest};
    assert_null(find_graph_fault(g));
    return lower((entry_graphs){&entry, 1},
                 (struct lowering){.fusion = FUSE_TO_SAVE_ARITHMETIC, .matmul_kernel = "matmul"});
}

TEST(a_new_dim_input_and_loss_are_declared_by_their_use) {
    struct arena *arena = arena_create();
    struct diag diag = diag_create(arena, stderr);
    struct graph *g = graph_create(&diag, weights_create(arena), true);
    struct node *matrix = weight(g, (struct weight_spec){.name = "w", .rows = 3, .cols = 1});
    add_loss(g, &pair_loss, matmul(g, wide_input(g, &pair_features, 3), false, matrix, false),
             0.25);
    store_gradients(g, differentiate_losses(g, NULL), false);
    const struct loop_program *program = lower_alone(g);

    assert_int_equal(program->dims.count, 3);
    assert_ptr_equal(program->dims.items[1], &per_example);
    assert_ptr_equal(program->dims.items[2], &per_pair);
    assert_int_equal(program->entries.items->regions[2].max_rows, 7 * 3);
    assert_int_equal(program->inputs.count, 2);
    assert_int_equal(program->entries.items->reads.count, 2);
    assert_int_equal(program->losses.count, 1);
    const struct ginc_loss *loss = program->losses.items;
    const struct ginc_port *weights = &program->inputs.items[loss->weights],
                           *features = &program->inputs.items[!loss->weights];
    assert_true(loss->weight == 0.25f && weights->dim == 2 && features->dim == 2 &&
                features->cols == 3);
    assert_string_equal(weights->name, "pair_weights");
    assert_string_equal(program->outputs.items[loss->values].name, "pair_losses");
    arena_destroy(arena);
}

static void bind_input(struct sample *s, const struct node *node, double value) {
    struct matrix values = new_matrix(&s->world, node->shape);
    for (size_t i = 0; i < values.rows; i++)
        values.at[i] = value;
    *map_slot(&s->world.leaves, node->name) = arena_copy(s->diag.arena, &values, sizeof values);
}

TEST(the_gradient_is_of_the_weighted_sum_of_any_number_of_losses) {
    static const struct loss second = {
        .name = "second", .output = "seconds", .weights = {"second_weights", &per_example}};
    static const struct loss third = {
        .name = "third", .output = "thirds", .weights = {"third_weights", &per_example}};
    struct arena *arena = arena_create();
    struct sample *s = sample_begin(arena, 1, 5, 4);
    struct graph *g = s->world.graph;
    struct node *x = random_leaf(s, ragged_shape(&per_example, 1), 1, 2),
                *square = multiply(g, x, x);
    add_loss(g, &example_loss, square, 1);
    add_loss(g, &second, square, 3); /* of the same node */
    add_loss(g, &third, logarithm(g, x), 0.5);
    bind_input(s, input(g, &example_loss.weights), 0.25);
    bind_input(s, input(g, &second.weights), 0.125);
    bind_input(s, input(g, &third.weights), 2);
    const struct node *dx = differentiate_losses(g, constant(g, 8))[x->id];
    const struct matrix *values = evaluate_reference(&s->world);
    for (size_t i = 0; i < 4; i++) {
        double at = values[x->id].at[i],
               expected = 8 * ((0.25 + 3 * 0.125) * 2 * at + 0.5 * 2 / at);
        assert_true(fabs(values[dx->id].at[i] - expected) < 1e-12);
    }
    arena_destroy(arena);
}

static struct node *letter(struct graph *g, const char *name) {
    return weight(g, (struct weight_spec){.name = name, .rows = 2, .cols = 2});
}

static struct node *tricky(struct graph *g, int which, const char **formula) {
    struct node *a = letter(g, "a"), *b = letter(g, "b"), *c = letter(g, "c");
    switch (which) {
    case 0:
        *formula = "a - (b - c)";
        return subtract(g, a, subtract(g, b, c));
    case 1:
        *formula = "a - b - c";
        return subtract(g, subtract(g, a, b), c);
    case 2:
        *formula = "a / (b * c)";
        return divide(g, a, multiply(g, b, c));
    case 3:
        *formula = "(a + b) * c + a";
        return multiply_add(g, add(g, a, b), c, a);
    case 4:
        *formula = "c * (a^T @ b)";
        return multiply(g, c, matmul(g, a, true, b, false));
    case 5:
        *formula = "c + (a < b ? b : a)";
        return add(g, c, maximum(g, a, b));
    case 6:
        *formula = "sqrt(a + b) * -0.5";
        return scale(g, square_root(g, add(g, a, b)), -0.5);
    default:
        return NULL;
    }
}

TEST(formulas_have_the_brackets_that_they_need_and_no_more) {
    struct arena *arena = arena_create();
    struct diag diag = diag_create(arena, stderr);
    for (int which = 0;; which++) {
        struct graph *g = graph_create(&diag, weights_create(arena), true);
        const char *expected;
        struct node *y = tricky(g, which, &expected);
        if (!y)
            break;
        add_output(g, "y", named(g, "y", y));
        const struct entry *entry = lower_alone(g)->entries.items;
        assert_int_equal(entry->calls.count, 1);
        assert_string_equal(entry->calls.items->formula,
                            arena_printf(arena, "y[2, 2] = %s", expected));
    }
    arena_destroy(arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_dim_input_and_loss_are_declared_by_their_use),
        cmocka_unit_test(the_gradient_is_of_the_weighted_sum_of_any_number_of_losses),
        cmocka_unit_test(formulas_have_the_brackets_that_they_need_and_no_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
