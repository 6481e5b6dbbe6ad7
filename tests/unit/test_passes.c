#include "driver/pipeline.h"
#include "passes/passes.h"
#include "samples.h"
#include "unit.h"

#include <stdlib.h>
#include <string.h>

#define RECOMPUTE "train.recompute = True\n"

static struct node *encoder_layer(struct sample *s, struct node *x) {
    struct graph *g = s->world.graph;
    struct shape square = fixed_shape(6, 6), row = fixed_shape(1, 6);
    struct node *qkv[3];
    for (size_t i = 0; i < 3; i++)
        qkv[i] = matmul(g, x, false, random_leaf(s, square, -1, 1), true);
    struct node *y = attention(g, (struct attention_inputs){qkv[0], qkv[1], qkv[2]}, random_key(s),
                               (struct ginc_options){.heads = 2, .dropout = 0.2f});
    y = multiply(g, y, dropout_mask(g, input(g, &token_stream.keys), random_key(s), 6, 0.2));
    struct node *gain = random_leaf(s, row, -1, 1);
    return gelu(g, layer_norm(g, add(g, x, y), gain, gain, 1e-5));
}

static size_t count_products(const struct graph *g, const struct dim *dim) {
    size_t found = 0;
    for (size_t id = 0; id < g->nodes.count; id++)
        found += g->nodes.items[id]->op == &op_matmul && g->nodes.items[id]->shape.dim == dim;
    return found;
}

TEST(pruning_keeps_the_results_and_drops_the_unread_rows) {
    struct arena *arena = arena_create();
    struct sample *s = sample_begin(arena, 1, 9, 4);
    struct graph *g = s->world.graph;
    struct node *x = random_leaf(s, ragged_shape(&per_token, 6), -1, 1);
    struct node *last = encoder_layer(s, encoder_layer(s, x));
    add_output(g, "logits", gather(g, last, input(g, &token_stream.firsts)));
    struct matrix whole = evaluate_reference(&s->world)[g->outputs.items->node->id];

    struct graph *pruned = s->world.graph = prune_rows(g);
    struct matrix part = evaluate_reference(&s->world)[pruned->outputs.items->node->id];
    assert_memory_equal(whole.at, part.at, sizeof(double[4][6]));
    assert_int_equal(count_products(pruned, &per_example), 1); /* the last layer's queries */
    assert_int_equal(count_products(pruned, &per_token), 5);

    add_output(g, "tokens", last); /* now every row is read */
    assert_int_equal(count_products(prune_rows(g), &per_example), 0);
    arena_destroy(arena);
}

static struct loop_program *compile_config(struct arena *arena, const char *text,
                                           bool unoptimized) {
    static struct diag diag;
    diag = diag_create(arena, stderr);
    struct command_line line = {.unoptimized = unoptimized};
    PUSH(arena, line.bindings, (struct binding_flag){text, 0});
    struct build build = {&diag, &line};
    assert_true(build_until(&build, STAGE_PROGRAM));
    return build.program;
}

#define TASK "train.task = @TextClassification()\nTextClassification.labels = [0, 1]\n"

static struct loop_program *compile(struct arena *arena, int layers, bool unoptimized,
                                    const char *more) {
    const char *text =
        arena_printf(arena, TASK "train.model = @Bert()\nBert.num_layers = %d\n%s", layers, more);
    return compile_config(arena, text, unoptimized);
}

static const struct entry *entry_named(const struct loop_program *program, const char *name) {
    for (size_t i = 0; i < program->entries.count; i++)
        if (equal(program->entries.items[i].name, name))
            return &program->entries.items[i];
    abort();
}

static bool overlap(const struct ginc_tensor *a, const struct ginc_tensor *b) {
    if (a->place != GINC_SCRATCH || b->place != GINC_SCRATCH || a->count != b->count)
        return false;
    bool is_fixed = a->count == GINC_FIXED;
    return a->offset < b->offset + 4 * b->cols * (is_fixed ? b->rows : 1) &&
           b->offset < a->offset + 4 * a->cols * (is_fixed ? a->rows : 1);
}

/* Plays the entry through, keeping track of which tensors still hold their values. */
static void check_entry(struct arena *arena, const struct loop_program *program,
                        const struct entry *entry) {
    const struct ginc_tensor *tensors = program->tensors.items;
    bool *is_intact = NEW_ARRAY(arena, bool, program->tensors.count);
    for (const struct call *call = entry->calls.items;
         call < entry->calls.items + entry->calls.count; call++) {
        LIST(ginc_id) reads = {0}, writes = {0};
        for (size_t i = 0; i < GINC_MAX_OPERANDS && call->operands[i]; i++)
            i < call->result_count ? PUSH(arena, writes, call->operands[i])
                                   : PUSH(arena, reads, call->operands[i]);
        for (size_t i = 0; call->loop && i < call->loop->args.count; i++)
            call->loop->args.items[i].stored ? PUSH(arena, writes, call->loop_args[i])
                                             : PUSH(arena, reads, call->loop_args[i]);
        for (size_t w = 0; w < writes.count; w++) {
            for (size_t id = 0; id < program->tensors.count; id++)
                is_intact[id] &= !overlap(&tensors[id], &tensors[writes.items[w]]);
            is_intact[writes.items[w]] = true;
        }
        for (size_t r = 0; r < reads.count; r++)
            CHECK(tensors[reads.items[r]].place != GINC_SCRATCH || is_intact[reads.items[r]],
                  "%s is read after its bytes were reused", tensors[reads.items[r]].name);
    }
    for (size_t i = 0; i < entry->writes.count; i++)
        assert_true(is_intact[entry->writes.items[i].tensor]);
}

TEST(the_plan_never_reuses_bytes_that_are_still_needed) {
    for (int way = 0; way < 4; way++) {
        struct arena *arena = arena_create();
        const struct loop_program *program = compile(arena, 3, way % 2, way / 2 ? RECOMPUTE : "");
        for (size_t i = 0; i < program->entries.count; i++)
            check_entry(arena, program, &program->entries.items[i]);
        arena_destroy(arena);
    }
}

TEST(depth_adds_no_loops_and_no_memory_to_inference) {
    struct arena *arena = arena_create();
    const struct loop_program *shallow = compile(arena, 3, false, ""),
                              *deep = compile(arena, 24, false, "");
    assert_int_equal(shallow->loops.count, deep->loops.count);
    assert_true(scratch_bytes(deep, entry_named(deep, "forward")) <=
                1.5 * scratch_bytes(shallow, entry_named(shallow, "forward")));
    arena_destroy(arena);
}

static double training_scratch(const struct loop_program *program) {
    return scratch_bytes(program, entry_named(program, "gradient"));
}

static size_t floats_kept_by_a_layer(struct arena *arena, const char *more) {
    enum { TOKENS = 32 * 128 };
    double shallow = training_scratch(compile(arena, 4, false, more));
    double deep = training_scratch(compile(arena, 14, false, more));
    return (size_t)(deep - shallow) / TOKENS / 10 / sizeof(float);
}

TEST(recomputing_keeps_little_but_the_residual_stream) {
    enum { WIDTH = 768 };
    struct arena *arena = arena_create();
    assert_true(floats_kept_by_a_layer(arena, "") >= 16 * (size_t)WIDTH);
    assert_true(floats_kept_by_a_layer(arena, RECOMPUTE) < 3 * (size_t)WIDTH);
    arena_destroy(arena);
}

static void check_saves_as_much(const char *plain, const char *other) {
    struct arena *arena = arena_create();
    double whole =
        training_scratch(compile_config(arena, arena_printf(arena, TASK "%s", plain), false));
    double least = training_scratch(
        compile_config(arena, arena_printf(arena, TASK RECOMPUTE "%s", plain), false));
    double found = training_scratch(
        compile_config(arena, arena_printf(arena, TASK RECOMPUTE "%s", other), false));
    CHECK(least < whole / 3 && found <= 1.1 * least,
          "%.0f bytes against %.0f, or %.0f with none recomputed, for\n%s", found, least, whole,
          other);
    arena_destroy(arena);
}

#define COMPOSED                                                                                   \
    "train.model = @Serial()\nEmbedding.hidden_size = 256\nRepeat.times = 12\n"                    \
    "Repeat.layers = [@a/Residual(), @LayerNorm(), @f/Residual(), @LayerNorm()]\n"                 \
    "a/Residual.layers = [@Attention(), @Dropout()]\n"                                             \
    "f/Residual.layers = [@FeedForward(), @Dropout()]\n"
#define FFN4 "@FeedForward(), @FeedForward(), @FeedForward(), @FeedForward(), "
#define FNET "train.model = @FNet()\nFNet.hidden_size = 256\n"

TEST(recomputing_saves_as_much_inside_a_residual_and_with_fractional_mixing) {
    check_saves_as_much(COMPOSED "Serial.layers = [@Embedding(), @Repeat()]",
                        COMPOSED "Serial.layers = [@Embedding(), @all/Residual()]\n"
                                 "all/Residual.layers = [@Repeat()]");
    check_saves_as_much(FNET, FNET "FNet.mixing = @FractionalFourier()");
    check_saves_as_much("train.model = @Serial()\nEmbedding.hidden_size = 256\n"
                        "Serial.layers = [@Embedding(), " FFN4 FFN4 FFN4 "]",
                        "train.model = @Serial()\nEmbedding.hidden_size = 256\n"
                        "Serial.layers = [@Embedding(), @Residual()]\n"
                        "Residual.layers = [" FFN4 FFN4 FFN4 "]");
}

TEST(fusion_leaves_one_pass_for_each_weight_and_no_stored_mask) {
    struct arena *arena = arena_create();
    const struct loop_program *program = compile(arena, 2, false, "");
    /* The others are for the step's scalars, and for the idle rows of the word embedding. */
    assert_int_equal(entry_named(program, "update")->calls.count, 2 + program->weights.count);
    assert_string_equal(entry_named(program, "update")->calls.items[1].kernel, "map_rows");
    for (size_t id = 1; id < program->tensors.count; id++)
        assert_false(ends_with(program->tensors.items[id].name, ".dropout"));
    arena_destroy(arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pruning_keeps_the_results_and_drops_the_unread_rows),
        cmocka_unit_test(the_plan_never_reuses_bytes_that_are_still_needed),
        cmocka_unit_test(depth_adds_no_loops_and_no_memory_to_inference),
        cmocka_unit_test(recomputing_keeps_little_but_the_residual_stream),
        cmocka_unit_test(recomputing_saves_as_much_inside_a_residual_and_with_fractional_mixing),
        cmocka_unit_test(fusion_leaves_one_pass_for_each_weight_and_no_stored_mask),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
