/* The tensors, weights and calls of struct ginc_program. */
#include "targets/c/text.h"
#include "targets/data.h"

#include <ctype.h>
#include <string.h>

#define CALL_MEMBER(name) MEMBER_OF(struct ginc_call, name)
#define ENTRY(name) MEMBER_OF(struct ginc_entry, name)

static const char *const count_names[GINC_COUNT_KINDS] = {
    "GINC_FIXED", "GINC_EXAMPLES", "GINC_TOKENS", "GINC_DISTINCT_TOKENS", "GINC_SCORED"};
static const char *const place_names[] = {"GINC_SCRATCH", "GINC_WEIGHTS", "GINC_GRADIENTS",
                                          "GINC_STATE",   "GINC_INPUT",   "GINC_KEY"};
static const char *const dtype_names[] = {"GINC_F32", "GINC_I32", "GINC_BF16", "GINC_F16"};

/* Null for a plain number. */
static const char *offset_spelling(struct arena *arena, const struct ginc_tensor *tensor) {
    if (tensor->place != GINC_INPUT)
        return tensor->place == GINC_KEY ? arena_printf(arena, "0x%zX", tensor->offset) : NULL;
    char *name = arena_printf(arena, "GINC_%s", tensor->name);
    for (char *c = name; *c; c++)
        *c = (char)toupper(*c);
    return name;
}

static void write_tensor(struct data_writer *w, const struct ginc_tensor *tensor) {
    w->begin(w, NEXT_ROW, (struct aggregate){.is_row = true});
    put_string(w, positional(MEMBER(tensor, name)), tensor->name);
    put_spelled(w, positional(MEMBER(tensor, place)), tensor->place, place_names[tensor->place]);
    put_spelled(w, positional(MEMBER(tensor, offset)), tensor->offset,
                offset_spelling(w->arena, tensor));
    put_spelled(w, positional(MEMBER(tensor, count)), tensor->count, count_names[tensor->count]);
    put_unsigned(w, positional(MEMBER(tensor, rows)),
                 tensor->count == GINC_FIXED ? tensor->rows : 0);
    put_unsigned(w, positional(MEMBER(tensor, cols)), tensor->cols);
    put_spelled(w, positional(MEMBER(tensor, dtype)), tensor->dtype, dtype_names[tensor->dtype]);
    w->end(w);
}

static void write_weight(struct data_writer *w, const struct ginc_weight *weight) {
    static const char *const exports[] = {"GINC_IN_BOTH", "GINC_IN_MODEL", "GINC_IN_ENCODER",
                                          "GINC_IN_NEITHER"};
    w->begin(w, NEXT_ROW, (struct aggregate){.is_row = true});
    put_tensors(w, positional(MEMBER(weight, value)), &weight->value);
    put_tensors(w, positional(MEMBER(weight, gradient)), &weight->gradient);
    PUT(w, weight, is_vector);
    PUT(w, weight, is_table);
    PUT(w, weight, joined_name);
    PUT(w, weight, part);
    PUT(w, weight, parts);
    PUT(w, weight, pretrained_name);
    PUT(w, weight, warm_start_name);
    PUT(w, weight, pretrained_file);
    put_spelled(w, MEMBER(weight, exports), weight->exports, exports[weight->exports]);
    put_tensors(w, MEMBER(weight, adapter), weight->adapter);
    PUT(w, weight, adapter_scale);
    w->end(w);
}

static void write_options(struct data_writer *w, const struct ginc_call *call) {
    PUT(w, call, options.transpose_a);
    PUT(w, call, options.transpose_b);
    PUT(w, call, options.is_causal);
    PUT(w, call, options.heads);
    PUT(w, call, options.skips_matrix_grad);
    PUT(w, call, options.first_row);
    PUT(w, call, options.epsilon);
    PUT(w, call, options.dropout);
    PUT(w, call, options.skips_mean);
    PUT(w, call, options.shift);
    PUT(w, call, options.down.fours);
    PUT(w, call, options.down.twos);
    PUT(w, call, options.down.threes);
    PUT(w, call, options.down.fives);
    PUT(w, call, options.across.fours);
    PUT(w, call, options.across.twos);
    PUT(w, call, options.across.threes);
    PUT(w, call, options.across.fives);
}

static const char *call_comment(struct arena *arena, const struct loop_program *program,
                                const struct call *call, const char *place) {
    const struct ginc_tensor *result =
        &program->tensors.items[call->loop ? call->loop_args[0] : call->operands[0]];
    bool is_kernel = call->result_count;
    return arena_printf(
        arena, "%s %s = %s%s%s%s%s", result->name,
        shape_text(arena, (struct shape){result->count, result->rows, result->cols}),
        is_kernel ? call->kernel : "", is_kernel && call->loop ? ", " : "",
        !call->loop                    ? ""
        : strlen(call->loop->ops) > 40 ? call->loop->name
                                       : call->loop->ops,
        place ? "; " : "", place ? place : "");
}

static void write_call(struct data_writer *w, const struct printed_program *program,
                       const struct call *call) {
    const char *place = place_text(w->arena, call->span);
    w->begin(w, NEXT_ROW,
             (struct aggregate){call_comment(w->arena, program->loops, call, place), true});
    bool is_gpu = program->experiment->settings.num_gpus;
    put_runtime(w, positional(CALL_MEMBER(kernel)),
                is_gpu ? arena_printf(w->arena, "gpu_%s", call->kernel) : call->kernel);
    if (call->operands[0])
        put_tensors(w, positional(CALL_MEMBER(operands)), call->operands);
    if (call->loop) {
        w->put(w, is_gpu ? CALL_MEMBER(gpu_loop) : CALL_MEMBER(loop),
               (struct datum){DATUM_LOOP, .loop = call->loop});
        put_tensors(w, is_gpu ? CALL_MEMBER(loop_args) : positional(CALL_MEMBER(loop_args)),
                    call->loop_args);
    }
    write_options(w, &(struct ginc_call){.options = call->options});
    put_runtime(w, CALL_MEMBER(matmul), is_gpu ? NULL : call->matmul);
    put_string(w, CALL_MEMBER(source), program->options.keeps_sources ? place : NULL);
    w->end(w);
}

void write_calls(struct data_writer *w, const struct printed_program *program,
                 enum entry_kind kind) {
    static const char *const comments[ENTRY_KINDS] = {
        "Entry point: sets the weights.", "Entry point: the model, without dropout.",
        "Entry point: the loss and gradient of one microbatch.", "Entry point: the optimizer."};
    const struct entry *entry = &program->loops->entries[kind];
    const char *name = arena_printf(w->arena, "%s_calls", entry_names[kind]);
    w->begin(w, ENTRY(calls), TABLE(name, struct ginc_call, comments[kind]));
    for (size_t i = 0; i < entry->calls.count; i++)
        write_call(w, program, &entry->calls.items[i]);
    end_table(w, ENTRY(call_count));
}

void write_tensors(struct data_writer *w, const struct printed_program *program) {
    const struct loop_program *loops = program->loops;
    w->begin(
        w, PROGRAM(tensors),
        TABLE("tensors", struct ginc_tensor, "name, place, offset, count, rows, columns, type"));
    for (size_t id = 0; id < loops->tensors.count; id++)
        write_tensor(w, &loops->tensors.items[id]);
    end_table(w, PROGRAM(tensor_count));
    w->begin(w, PROGRAM(weights), TABLE("weights", struct ginc_weight, "value, gradient"));
    for (size_t i = 0; i < loops->weights.count; i++)
        write_weight(w, &loops->weights.items[i]);
    end_table(w, PROGRAM(weight_count));
}
