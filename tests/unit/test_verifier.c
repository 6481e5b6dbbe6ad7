/* The verifier, on graphs with one planted fault each. */
#include "passes/passes.h"
#include "passes/rewrite.h"
#include "samples.h"
#include "support/text.h"
#include "unit.h"

#include <string.h>

struct parts {
    struct graph *g;
    struct node *x, *matrix, *product, *norm, *sum;
};

static struct parts sound_graph(struct arena *arena) {
    struct sample *s = sample_begin(arena, 1, 5, 2);
    struct parts p = {.g = s->world.graph};
    p.x = random_leaf(s, ragged_shape(&per_token, 4), -1, 1);
    p.matrix = random_leaf(s, fixed_shape(4, 6), -1, 1);
    p.product = named(p.g, "product", matmul(p.g, p.x, false, p.matrix, false));
    p.norm = rms_norm(p.g, p.product, random_leaf(s, fixed_shape(1, 6), -1, 1), 1e-5);
    p.sum = add(p.g, p.norm, p.product);
    add_output(p.g, "y", p.sum);
    return p;
}

/* Returns a part of the message that the fault must bring, or null past the last. */
static const char *plant(struct parts p, int fault) {
    struct arena *arena = p.g->arena;
    switch (fault) {
    case 0:
        p.product->in[0] = p.sum;
        return "product reads a node that does not come before it";
    case 1:
        p.product->in[0] = arena_copy(arena, p.x, sizeof *p.x); /* as if of an older graph */
        return "product reads a node that does not come before it";
    case 2:
        p.product->shape.dim = &per_example;
        return "product has a shape that does not follow";
    case 3:
        p.product->options.transpose_b = true;
        return "product has a shape that does not follow";
    case 4:
        p.sum->shape.cols = 5;
        return "add has a shape that does not follow";
    case 5:
        p.norm->results[0]->shape.dim = &per_example;
        return "layer_norm has a shape that does not follow";
    case 6:
        p.norm->results[0]->in[0] = p.product;
        return "has a result that is not its own";
    case 7:
        graph_append(p.g, p.x);
        return "is not the one leaf of its storage";
    case 8:
        p.product->home = p.matrix->home;
        return "product has another shape than its storage";
    case 9:
        p.matrix->dtype = GINC_BF16;
        return "has another type than its storage";
    case 10:
        add_output(p.g, "y", p.product);
        return "y is given twice";
    case 11:
        add_loss(p.g, &example_loss, p.sum, 1);
        return "lacks one value for each of its loss's weights";
    case 12:
        p.g->outputs.items->node = arena_copy(arena, p.sum, sizeof *p.sum);
        return "y is not in the graph";
    case 13:
        p.product->in[2] = p.x;
        return "product has more operands than its op names";
    default:
        return NULL;
    }
}

TEST(each_planted_fault_is_named) {
    struct arena *arena = arena_create();
    assert_null(find_graph_fault(sound_graph(arena).g));
    for (int fault = 0;; fault++) {
        struct parts p = sound_graph(arena);
        const char *expected = plant(p, fault), *found = find_graph_fault(p.g);
        if (!expected)
            break;
        CHECK(found && strstr(found, expected), "fault %d gave: %s", fault,
              found ? found : "nothing");
    }
    arena_destroy(arena);
}

static struct node *keep(struct rewriter *rewriter, const struct node *old) {
    return append_copy(rewriter, with_new_inputs(rewriter, old));
}

TEST(rewriting_any_sample_keeps_it_sound_and_keeps_its_values) {
    for (size_t i = 0; i < sample_count; i++) {
        struct arena *arena = arena_create();
        struct sample *s = sample_create(arena, i, 1, 4, 2);
        add_output(s->world.graph, "y", s->y);
        struct matrix before = evaluate_reference(&s->world)[s->y->id];
        struct graph *copy = s->world.graph = rewrite(&(struct rewriter){0}, s->world.graph, keep);
        assert_null(find_graph_fault(copy));
        struct matrix after = evaluate_reference(&s->world)[copy->outputs.items->node->id];
        assert_memory_equal(before.at, after.at, before.rows * before.cols * sizeof *before.at);
        arena_destroy(arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_planted_fault_is_named),
        cmocka_unit_test(rewriting_any_sample_keeps_it_sound_and_keeps_its_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
