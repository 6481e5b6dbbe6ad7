#include "passes/passes.h"
#include "samples.h"
#include "unit.h"

#include <math.h>

/* The sum of y * dy, whose gradient is what `differentiate` should give. */
static double objective(const struct sample *s) {
    const struct matrix *values = evaluate_reference(&s->world);
    struct matrix y = values[s->y->id], dy = values[s->dy->id];
    double sum = 0;
    for (size_t i = 0; i < y.rows * y.cols; i++)
        sum += y.at[i] * dy.at[i];
    return sum;
}

static void check_leaf(const struct sample *s, struct matrix x, const double *gradient,
                       size_t index) {
    const double step = 1e-6;
    for (size_t i = 0; i < x.rows * x.cols; i++) {
        double kept = x.at[i];
        x.at[i] = kept + step;
        double above = objective(s);
        x.at[i] = kept - step;
        double slope = (above - objective(s)) / (2 * step), found = gradient ? gradient[i] : 0;
        x.at[i] = kept;
        CHECK(fabs(found - slope) <= 2e-6 * (1 + fabs(slope)),
              "sample %zu (%s): the gradient is %.9g, but the slope %.9g", index, s->y->op->name,
              found, slope);
    }
}

TEST(every_gradient_matches_finite_differences) {
    for (size_t turn = 0; turn < 3 * sample_count; turn++) {
        struct arena *arena = arena_create();
        struct sample *s = sample_create(arena, turn % sample_count, turn, 4, 2);
        struct graph *g = s->world.graph;
        size_t forward_count = g->nodes.count;
        struct node **gradients = differentiate(g, &(struct seed){s->y, s->dy}, 1);
        assert_true(verify_graph(g, "differentiation"));
        const struct matrix *values = evaluate_reference(&s->world);
        g->nodes.count = forward_count;
        for (size_t id = 0; id < forward_count; id++) {
            const struct node *x = g->nodes.items[id];
            if (x->op->kind != OP_LEAF || x->home->place != GINC_WEIGHTS || x == s->dy)
                continue;
            assert_true(!gradients[id] || same_shape(gradients[id]->shape, x->shape));
            check_leaf(s, values[id], gradients[id] ? values[gradients[id]->id].at : NULL,
                       turn % sample_count);
        }
        arena_destroy(arena);
    }
}

/* Whether a sample has the op at all, and whether one sends a gradient through it. */
static void find_uses(const struct op *op, bool *is_used, bool *is_differentiated) {
    for (size_t i = 0; i < sample_count; i++) {
        struct arena *arena = arena_create();
        struct sample *s = sample_create(arena, i, 1, 4, 2);
        struct graph *g = s->world.graph;
        size_t forward_count = g->nodes.count;
        struct node **gradients = differentiate(g, &(struct seed){s->y, s->dy}, 1);
        for (size_t id = 0; id < g->nodes.count; id++) {
            *is_used |= g->nodes.items[id]->op == op;
            *is_differentiated |=
                g->nodes.items[id]->op == op && id < forward_count && gradients[id];
        }
        arena_destroy(arena);
    }
}

TEST(the_samples_cover_every_op) {
    for (size_t t = 0; op_lists[t]; t++) {
        for (const struct op *const *op = op_lists[t]; *op; op++) {
            bool is_used = false, is_differentiated = false;
            find_uses(*op, &is_used, &is_differentiated);
            CHECK(is_used && is_differentiated == ((*op)->gradient != NULL), "%s needs a sample",
                  (*op)->name);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_gradient_matches_finite_differences),
        cmocka_unit_test(the_samples_cover_every_op),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
