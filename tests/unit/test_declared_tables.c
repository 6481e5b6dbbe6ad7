/* A program and a task written by hand, with a dim, inputs, an output and a third loss that the
 * runtime has never heard of. Every table is in an order of its own. The model is one weight, w:
 *
 *     loss = mean(target^2) + 2 mean(scored label) + 0.25 weighted mean(w mark) */
#include "train/step.h"

#include "infer/load.h"
#include "unit.h" /* last, since cmocka's `fail` is a macro */

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { EXAMPLE_COUNT = 5, MAX_LENGTH = 4, MOST_MARKS = 3, MICROBATCH = 3, REPLY = 4 };

/* ---- The task. Example e has e % 4 marks: mark i is 10 e + i, with the weight i + 1. ---- */

struct mark_ports {
    struct task_ports common;
    struct token_stream *reply;
    struct batch_dim *marks;
    struct batch_column *values, *weights;
    const struct batch_column *losses;
};

static void *find_ports(struct batch *batch) {
    struct task_ports *common = find_task_ports(batch, WITH_TARGETS | WITH_SCORED_TOKENS);
    struct mark_ports *ports = allocate(1, sizeof *ports);
    ports->common = *common;
    free(common);
    ports->reply = batch_stream(batch, "reply_", batch->program->settings.max_length);
    ports->marks = batch_dim(batch, "marks", MOST_MARKS);
    ports->values = batch_input(batch, "mark_values", ports->marks, 1, GINC_F32);
    ports->weights = batch_input(batch, "mark_weights", ports->marks, 1, GINC_F32);
    ports->losses = batch_output(batch, "mark_losses", ports->marks, 1);
    return ports;
}

static void lay_out(struct batch *batch, const struct examples *examples, size_t index) {
    struct mark_ports *ports = batch->task_ports;
    token_stream_add(ports->common.text, batch, example_at(examples, index));
    token_stream_add(ports->reply, batch, (struct example){(int32_t[]){REPLY, 1}, .length = 2});
    ports->common.targets->floats[current_example(batch)] = (float)index;
    ports->common.loss_weights->floats[current_example(batch)] = 1;
    score_token(batch, 0, (int32_t)(3 * index));
    for (size_t i = 0; i < index % 4; i++) {
        size_t row = ports->marks->count++;
        ports->values->floats[row] = (float)(10 * index + i);
        ports->weights->floats[row] = (float)(i + 1);
    }
}

static const struct ginc_task_kind marking = {
    .name = "marking", .find_ports = find_ports, .lay_out = lay_out};

/* Marks 10; 20, 21; and 30, 31, 32. Their weights add up to 10. */
static const double mean_mark = (10 + 20 + 2 * 21 + 30 + 2 * 31 + 3 * 32) / 10.0;

static double wanted_loss(double w) {
    return (1 + 4 + 9 + 16) / 5.0 + 2 * (3 + 6 + 9 + 12) / 5.0 + 0.25 * w * mean_mark;
}

/* ---- The program. It does not declare the dim "tokens", since it reads none. ---- */

enum { MARKS = 1, SCORED, EXAMPLES, DIM_COUNT };
enum {
    MARK_WEIGHTS,
    UPDATES_DONE,
    TARGETS,
    SCORED_WEIGHTS,
    MARK_VALUES,
    SCORED_LABELS,
    LOSS_WEIGHTS
};
enum { RATE, MARK_LOSSES, SCORED_LOSSES, LOSSES };
enum {
    W = 1,
    W_GRAD,
    T_TARGETS,
    T_LABELS,
    T_MARKS,
    T_MARK_WEIGHTS,
    T_DONE,
    T_LOSSES,
    T_SCORED_LOSSES,
    T_MARK_LOSSES,
    T_TERMS,
    T_RATE,
    TENSOR_COUNT
};

#define LOOP(name, value)                                                                          \
    static void name(void *const *args, const struct ginc_block *block) {                          \
        for (size_t r = block->top; r < block->bottom; r++)                                        \
            ((float *)args[0])[r] = value;                                                         \
    }
#define ARG(index, row) ((const float *)args[index])[row]

LOOP(set_two, 2)
LOOP(square, ARG(1, r) * ARG(1, r))
LOOP(to_float, (float)((const int32_t *)args[1])[r])
LOOP(scale, ARG(1, r) * ARG(2, 0))
LOOP(mark_gradient, 0.25f * ARG(1, r) * ARG(2, r))
LOOP(decay_rate, 0.5f / (1 + ARG(1, 0)))
LOOP(descend, ARG(0, 0) - ARG(1, 0) * ARG(2, 0))

#define MAP(function, ...)                                                                         \
    {                                                                                              \
        .kernel = &ginc_map, .loop = function, .loop_args = { __VA_ARGS__ }                        \
    }

static const struct ginc_call init_calls[] = {MAP(set_two, W)};
static const struct ginc_call model_calls[] = {
    MAP(square, T_LOSSES, T_TARGETS),
    MAP(to_float, T_SCORED_LOSSES, T_LABELS),
    MAP(scale, T_MARK_LOSSES, T_MARKS, W),
    /* The forward pass ends here. */
    MAP(mark_gradient, T_TERMS, T_MARKS, T_MARK_WEIGHTS),
    {&ginc_sum_rows, {W_GRAD, T_TERMS}},
};
static const struct ginc_call update_calls[] = {
    MAP(decay_rate, T_RATE, T_DONE),
    MAP(descend, W, T_RATE, W_GRAD),
};

static const struct ginc_weight weight = {W, W_GRAD};
static const struct ginc_head heads[2] = {{"marking", {.kind = &marking, .label_count = 1}}};
static const struct ginc_result losses_written[] = {
    {SCORED_LOSSES, T_SCORED_LOSSES}, {MARK_LOSSES, T_MARK_LOSSES}, {LOSSES, T_LOSSES}};
static const struct ginc_result rate_written = {RATE, T_RATE};
static const uint32_t model_reads[] = {MARK_VALUES, TARGETS, SCORED_LABELS, MARK_WEIGHTS};
static const uint32_t update_reads[] = {UPDATES_DONE};
static const struct ginc_region scalar_regions[DIM_COUNT] = {{.scratch = 64}};
static const char tokenizer[] =
    "{\"model\": {\"vocab\": {\"a\": 0, \"b\": 1, \"c\": 2, \"d\": 3, \"e\": 4}, "
    "\"unk_token\": \"a\", \"max_input_chars_per_word\": 9}}";

/* What a test may change. */
struct tables {
    struct ginc_dim dims[DIM_COUNT];
    struct ginc_port inputs[LOSS_WEIGHTS + 1], outputs[LOSSES + 1];
    struct ginc_loss losses[3];
    struct ginc_tensor tensors[TENSOR_COUNT];
    struct ginc_region regions[DIM_COUNT];
    struct ginc_entry entries[4];
    struct ginc_program program;
};

#define PORT(name_, dim_, dtype_)                                                                  \
    { .name = name_, .dim = dim_, .cols = 1, .dtype = dtype_ }
#define TENSOR(name_, place_, offset_, dim, dtype_)                                                \
    {                                                                                              \
        .name = name_, .place = place_, .offset = offset_, .count = dim, .rows = 1, .cols = 1,     \
        .dtype = dtype_                                                                            \
    }

static struct tables tables;
static const struct tables sound_tables = {
    .dims =
        {{"fixed"}, [MARKS] = {"marks"}, [SCORED] = {"scored_tokens"}, [EXAMPLES] = {"examples"}},
    .inputs =
        {
            [MARK_WEIGHTS] = PORT("mark_weights", MARKS, GINC_F32),
            [UPDATES_DONE] = PORT("updates_done", GINC_FIXED, GINC_F32),
            [TARGETS] = PORT("targets", EXAMPLES, GINC_F32),
            [SCORED_WEIGHTS] = PORT("scored_weights", SCORED, GINC_F32),
            [MARK_VALUES] = PORT("mark_values", MARKS, GINC_F32),
            [SCORED_LABELS] = PORT("scored_labels", SCORED, GINC_I32),
            [LOSS_WEIGHTS] = PORT("loss_weights", EXAMPLES, GINC_F32),
        },
    .outputs =
        {
            [RATE] = PORT("learning_rate", GINC_FIXED, GINC_F32),
            [MARK_LOSSES] = PORT("mark_losses", MARKS, GINC_F32),
            [SCORED_LOSSES] = PORT("scored_losses", SCORED, GINC_F32),
            [LOSSES] = PORT("losses", EXAMPLES, GINC_F32),
        },
    .losses =
        {
            {.name = "token_loss", .values = SCORED_LOSSES, .weights = SCORED_WEIGHTS, .weight = 2},
            {.name = "mark_loss", .values = MARK_LOSSES, .weights = MARK_WEIGHTS, .weight = 0.25f},
            {.name = "example_loss", .values = LOSSES, .weights = LOSS_WEIGHTS, .weight = 1},
        },
    .tensors =
        {
            [W] = TENSOR("w", GINC_WEIGHTS, 0, GINC_FIXED, GINC_F32),
            [W_GRAD] = TENSOR("w.grad", GINC_GRADIENTS, 0, GINC_FIXED, GINC_F32),
            [T_TARGETS] = TENSOR("targets", GINC_INPUT, TARGETS, EXAMPLES, GINC_F32),
            [T_LABELS] = TENSOR("scored_labels", GINC_INPUT, SCORED_LABELS, SCORED, GINC_I32),
            [T_MARKS] = TENSOR("mark_values", GINC_INPUT, MARK_VALUES, MARKS, GINC_F32),
            [T_MARK_WEIGHTS] = TENSOR("mark_weights", GINC_INPUT, MARK_WEIGHTS, MARKS, GINC_F32),
            [T_DONE] = TENSOR("updates_done", GINC_INPUT, UPDATES_DONE, GINC_FIXED, GINC_F32),
            [T_LOSSES] = TENSOR("losses", GINC_SCRATCH, 0, EXAMPLES, GINC_F32),
            [T_SCORED_LOSSES] = TENSOR("scored_losses", GINC_SCRATCH, 0, SCORED, GINC_F32),
            [T_MARK_LOSSES] = TENSOR("mark_losses", GINC_SCRATCH, 0, MARKS, GINC_F32),
            [T_TERMS] = TENSOR("terms", GINC_SCRATCH, 4, MARKS, GINC_F32),
            [T_RATE] = TENSOR("rate", GINC_SCRATCH, 0, GINC_FIXED, GINC_F32),
        },
    .regions =
        {
            [MARKS] = {MICROBATCH * MOST_MARKS, 8},
            [SCORED] = {MICROBATCH * MAX_LENGTH, 4},
            [EXAMPLES] = {MICROBATCH, 4},
        },
    .entries =
        {
            {.name = "update",
             .calls = update_calls,
             .call_count = 2,
             .regions = scalar_regions,
             .reads = update_reads,
             .read_count = 1,
             .writes = &rate_written,
             .write_count = 1},
            {.name = "gradient",
             .calls = model_calls,
             .call_count = 5,
             .regions = tables.regions,
             .reads = model_reads,
             .read_count = 4,
             .writes = losses_written,
             .write_count = 3},
            {.name = "init", .calls = init_calls, .call_count = 1, .regions = scalar_regions},
            {.name = "forward",
             .calls = model_calls,
             .call_count = 3,
             .regions = tables.regions,
             .reads = model_reads,
             .read_count = 3,
             .writes = losses_written,
             .write_count = 3},
        },
    .program =
        {
            .tensors = tables.tensors,
            .tensor_count = TENSOR_COUNT,
            .weights = &weight,
            .weight_count = 1,
            .weight_bytes = 64,
            .gradient_bytes = 64,
            .strategy = &ginc_one_device,
            .device = &ginc_cpu,
            .settings = {.batch_size = EXAMPLE_COUNT,
                         .eval_batch_size = EXAMPLE_COUNT,
                         .num_microbatches = 2,
                         .max_length = MAX_LENGTH},
            .tokenizer = {tokenizer, "{}"},
            .march = "generic",
            .dims = tables.dims,
            .dim_count = DIM_COUNT,
            .inputs = tables.inputs,
            .input_count = LOSS_WEIGHTS + 1,
            .outputs = tables.outputs,
            .output_count = LOSSES + 1,
            .losses = tables.losses,
            .loss_count = 3,
            .heads = heads,
            .head_count = 1,
            .entries = tables.entries,
            .entry_count = 4,
        },
};

/* ---- The tests ---- */

struct run {
    struct ginc_program *program;
    struct session session;
    struct examples examples;
    struct trainer trainer;
};

static bool start(struct run *run) {
    *run = (struct run){.session.options.threads = 2};
    for (size_t e = 0; e < EXAMPLE_COUNT; e++)
        append_example(&run->examples, (struct example){(int32_t[]){3, 1, 3}, .length = 1 + e % 3});
    run->session.program = run->program = program_open(&tables.program, &run->session.error);
    return run->program && session_open(&run->session, true) && load_first_weights(&run->session) &&
           trainer_open(&run->trainer, &run->session, &run->examples);
}

static void stop(struct run *run) {
    trainer_close(&run->trainer);
    session_close(&run->session);
    examples_free(&run->examples);
    free(run->program);
}

static void check_close(double found, double wanted) {
    CHECK(fabs(found - wanted) <= 1e-5 * (1 + fabs(wanted)), "%.9g is not %.9g", found, wanted);
}

TEST(a_step_gives_all_three_losses_and_applies_the_gradient) {
    struct run run;
    tables = sound_tables;
    CHECK(start(&run), "%s", run.session.error.text);
    check_close(learning_rate_at(&run.trainer, 4), 0.1);
    double w = 2;
    for (size_t done = 0; done < 3; done++) {
        CHECK(take_step(&run.trainer, done, &run.session.error), "%s", run.session.error.text);
        check_close(run.trainer.loss, wanted_loss(w));
        check_close(run.trainer.gradient_norm, 0.25 * mean_mark);
        check_close(run.trainer.learning_rate, 0.5 / (double)(1 + done));
        w -= 0.5 / (double)(1 + done) * 0.25 * mean_mark;
        float found;
        assert_true(ginc_cpu.read(run.session.device, W, (struct row_range){0, 1}, &found,
                                  &run.session.error));
        check_close(found, w);
    }
    stop(&run);
}

TEST(evaluation_gives_each_example_its_rows_and_one_mean_over_batches) {
    struct run run;
    tables = sound_tables;
    CHECK(start(&run), "%s", run.session.error.text);
    assert_true(ginc_cpu.write(run.session.device, W, (struct row_range){0, 1}, &(float){-3},
                               &run.session.error));
    struct batch *batch = run.session.eval_batch;
    const struct mark_ports *ports = batch->task_ports;
    static const struct row_range batches[] = {{0, 4}, {4, EXAMPLE_COUNT}};
    for (const struct row_range *range = batches; range < batches + 2; range++) {
        assert_true(
            run_forward(&run.session, &run.examples, range->first, range->end - range->first));
        batch_add_loss(batch);
        for (size_t e = range->first; e < range->end; e++) {
            assert_int_equal(rows_of_example(ports->marks, e - range->first), e % 4);
            for (size_t i = 0; i < e % 4; i++)
                check_close(floats_of_example(ports->losses, e - range->first)[i],
                            -3.0 * (double)(10 * e + i));
        }
    }
    check_close(batch_mean_loss(batch), wanted_loss(-3));
    stop(&run);
}

TEST(two_streams_have_rows_of_their_own_and_share_the_distinct_tokens) {
    struct run run;
    tables = sound_tables;
    CHECK(start(&run), "%s", run.session.error.text);
    assert_true(run_forward(&run.session, &run.examples, 0, EXAMPLE_COUNT));
    const struct batch *batch = run.session.eval_batch;
    const struct mark_ports *ports = batch->task_ports;
    const struct batch_column *first = batch_find_column(&batch->inputs, "reply_first_tokens");
    assert_memory_equal(first->ints, ((int32_t[]){0, 2, 4, 0, 2}), sizeof(int32_t[5]));
    assert_memory_equal(ports->common.text->first->ints, ((int32_t[]){0, 1, 3, 0, 1}),
                        sizeof(int32_t[5]));
    assert_int_equal(batch->microbatches[1].distinct_count, 3);
    assert_memory_equal(batch->microbatches[1].distinct_tokens, ((int32_t[]){1, 3, REPLY}),
                        sizeof(int32_t[3]));
    assert_memory_equal(ports->reply->slots->ints, ((int32_t[]){2, 0}), sizeof(int32_t[2]));
    stop(&run);
}

static void check_refusal(const char *message) {
    struct run run;
    CHECK(!start(&run), "it started, where it should have said: %s", message);
    CHECK(strstr(run.session.error.text, message), "'%s' is not in: %s", message,
          run.session.error.text);
    stop(&run);
    tables = sound_tables;
}

TEST(what_nothing_fills_is_refused_at_the_start) {
    tables = sound_tables;
    tables.inputs[MARK_VALUES].name = "mark_heights";
    check_refusal("'forward' needs the input 'mark_heights', which nothing fills");
    tables.inputs[SCORED_WEIGHTS].name = "token_weights"; /* which no call reads */
    check_refusal("needs the input 'token_weights', which nothing fills");
    tables.inputs[UPDATES_DONE].name = "epochs_done";
    check_refusal("'update' needs the input 'epochs_done', which nothing fills");
    tables.entries[2].reads = update_reads;
    tables.entries[2].read_count = 1;
    check_refusal("'init' reads the input 'updates_done'");
    tables.outputs[MARK_LOSSES].name = "mark_costs";
    check_refusal("'forward' does not write 'mark_losses', which the task reads");
    tables.outputs[RATE].name = "step_size";
    check_refusal("'update' does not work out 'learning_rate'");
    tables.entries[1].name = "backward";
    check_refusal("no entry point named 'gradient'");
}

TEST(tables_that_disagree_or_pass_a_limit_are_refused) {
    tables = sound_tables;
    tables.program.head_count = 2;
    check_refusal("it has 2 heads");
    tables.program.dim_count = MAX_DIMS + 1;
    check_refusal("dims, and the limit is");
    tables.dims[MARKS].name = "examples";
    check_refusal("declares the dim 'examples' twice");
    tables.dims[MARKS].name = "spans";
    check_refusal("the input 'mark_values' must be [marks, 1] of float32");
    tables.entries[3].read_count = 2;
    check_refusal("'forward' uses the input 'scored_labels', but does not list it");
    tables.regions[MARKS].max_rows--;
    check_refusal("has memory for 8 marks, but a microbatch may have 9");
    tables.regions[MARKS].max_rows = GINC_PADDING_BIT;
    check_refusal("the limit is 2^30");
    tables.losses[1].weights = LOSS_WEIGHTS;
    check_refusal("the loss 'mark_loss' needs one float of 'loss_weights' for each");
    tables.tensors[T_MARKS].cols = 2;
    check_refusal("the tensor 'mark_values' does not match its input");
}

TEST(a_type_that_would_be_misread_is_refused) {
    tables = sound_tables;
    tables.tensors[W].dtype = GINC_BF16;
    check_refusal("the type of 'w' is not supported");
    tables.tensors[T_TERMS].dtype = GINC_F16;
    check_refusal("the CPU cannot store 'terms' in 16 bits");
    tables.tensors[T_MARKS].dtype = tables.inputs[MARK_VALUES].dtype = GINC_I32;
    check_refusal("the input 'mark_values' must be [marks, 1] of float32");
    tables.tensors[T_LOSSES].dtype = tables.outputs[LOSSES].dtype = GINC_I32;
    check_refusal("the output 'losses' is not float32");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_gives_all_three_losses_and_applies_the_gradient),
        cmocka_unit_test(evaluation_gives_each_example_its_rows_and_one_mean_over_batches),
        cmocka_unit_test(two_streams_have_rows_of_their_own_and_share_the_distinct_tokens),
        cmocka_unit_test(what_nothing_fills_is_refused_at_the_start),
        cmocka_unit_test(tables_that_disagree_or_pass_a_limit_are_refused),
        cmocka_unit_test(a_type_that_would_be_misread_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
