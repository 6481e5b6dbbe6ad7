/* The tensors and entry points as C, and the file as a whole. */
#include "config/print.h"
#include "driver/build_config.h"
#include "printer/c.h"
#include "printer/c_text.h"

#include <ctype.h>
#include <string.h>

static const char *const count_names[GINC_COUNT_KINDS] = {
    "GINC_FIXED", "GINC_EXAMPLES", "GINC_TOKENS", "GINC_DISTINCT_TOKENS", "GINC_SCORED"};
static const char *const place_names[] = {"GINC_SCRATCH", "GINC_WEIGHTS", "GINC_GRADIENTS",
                                          "GINC_STATE",   "GINC_INPUT",   "GINC_KEY"};
static const char *const output_names[GINC_OUTPUT_KINDS] = {
    "GINC_LOSSES", "GINC_SCORED_LOSSES", "GINC_LOGITS", "GINC_GUESSES", "GINC_LEARNING_RATE"};

struct printer {
    struct arena *arena;
    const struct loop_program *program;
    struct c_options options;
    struct namer routines, globals;
    const char **tensor_names; /* by id */
    struct map loop_names;     /* by the loop's own address */
};

static const char *print_loops(struct printer *printer) {
    struct text out = {.arena = printer->arena};
    for (size_t i = 0; i < printer->program->loops.count; i++) {
        const struct loop *loop = printer->program->loops.items[i];
        const char *name = namer_take(&printer->globals, loop->name);
        *map_slot_bytes(&printer->loop_names, &loop, sizeof(void *)) = (void *)name;
        print_loop(&out, loop, name, &printer->routines);
    }
    return text_string(&out);
}

static const char *print_tensor_names(struct printer *printer) {
    struct text out = {.arena = printer->arena};
    for (size_t id = 1; id < printer->program->tensors.count; id++) {
        printer->tensor_names[id] =
            namer_take(&printer->globals, printer->program->tensors.items[id].name);
        text_printf(&out, "    %s,\n", printer->tensor_names[id]);
    }
    return text_string(&out);
}

static const char *print_tensors(const struct printer *printer) {
    struct text out = {.arena = printer->arena};
    text_add(&out, "    /* name, place, offset, count, rows, columns, type */\n    {0},\n");
    for (size_t id = 1; id < printer->program->tensors.count; id++) {
        const struct ginc_tensor *tensor = &printer->program->tensors.items[id];
        text_add(&out, "    {");
        add_c_string(&out, tensor->name);
        text_printf(&out, ", %s, ", place_names[tensor->place]);
        if (tensor->place == GINC_INPUT) {
            text_add(&out, "GINC_");
            for (const char *c = tensor->name; *c; c++)
                text_repeat(&out, (char)toupper(*c), 1);
        } else {
            text_printf(&out, tensor->place == GINC_KEY ? "0x%zX" : "%zu", tensor->offset);
        }
        text_printf(&out, ", %s, %zu, %zu, %s},\n", count_names[tensor->count],
                    tensor->count == GINC_FIXED ? tensor->rows : 0, tensor->cols,
                    tensor->dtype == GINC_F32 ? "GINC_F32" : "GINC_I32");
    }
    return out.data;
}

static void print_weight(struct text *out, const struct printer *printer,
                         struct ginc_weight weight) {
    static const char *const exports[] = {NULL, "GINC_IN_MODEL", "GINC_IN_ENCODER",
                                          "GINC_IN_NEITHER"};
    const char *const *names = printer->tensor_names;
    text_printf(out, "{%s, %s", names[weight.value],
                weight.gradient ? names[weight.gradient] : "no_tensor");
    text_add(out, weight.is_vector ? ", .is_vector = true" : "");
    text_add(out, weight.is_table ? ", .is_table = true" : "");
    if (weight.joined_name) {
        text_add(out, ", .joined_name = ");
        add_c_string(out, weight.joined_name);
        text_printf(out, ", .part = %u, .parts = %u", weight.part, weight.parts);
    }
    if (weight.pretrained_name) {
        text_add(out, ", .pretrained_name = ");
        add_c_string(out, weight.pretrained_name);
    }
    if (weight.warm_start_name) {
        text_add(out, ", .warm_start_name = ");
        add_c_string(out, weight.warm_start_name);
    }
    if (weight.pretrained_file)
        text_printf(out, ", .pretrained_file = %u", weight.pretrained_file);
    if (weight.exports)
        text_printf(out, ", .exports = %s", exports[weight.exports]);
    if (weight.adapter[0]) {
        text_printf(out, ", .adapter = {%s, %s}, .adapter_scale = ", names[weight.adapter[0]],
                    names[weight.adapter[1]]);
        text_add_real(out, weight.adapter_scale, true);
        text_add(out, "f");
    }
    text_add(out, "},");
}

static const char *print_weights(const struct printer *printer) {
    struct text out = {.arena = printer->arena}, words = out;
    for (size_t i = 0; i < printer->program->weights.count; i++) {
        words.length = 0;
        print_weight(&words, printer, printer->program->weights.items[i]);
        text_add(&out, "    ");
        text_add_wrapped(&out, words.data, "     ");
        text_add(&out, "\n");
    }
    return text_string(&out);
}

static void add_ids(struct text *out, const struct printer *printer, const char *member,
                    const ginc_id *ids, size_t most) {
    for (size_t i = 0; i < most && ids[i]; i++)
        text_printf(out, "%s%s", i ? ", " : member, printer->tensor_names[ids[i]]);
    text_add(out, ids[0] ? "}" : "");
}

static void add_options(struct text *out, struct ginc_options options) {
    const struct {
        const char *name;
        double value;
        bool is_real;
    } members[] = {
        {"transpose_a", options.transpose_a, false},
        {"transpose_b", options.transpose_b, false},
        {"is_causal", options.is_causal, false},
        {"heads", options.heads, false},
        {"skips_matrix_grad", options.skips_matrix_grad, false},
        {"first_row", options.first_row, false},
        {"epsilon", options.epsilon, true},
        {"dropout", options.dropout, true},
        {"skips_mean", options.skips_mean, false},
        {"shift", options.shift, false},
        {"down.fours", options.down.fours, false},
        {"down.twos", options.down.twos, false},
        {"down.threes", options.down.threes, false},
        {"down.fives", options.down.fives, false},
        {"across.fours", options.across.fours, false},
        {"across.twos", options.across.twos, false},
        {"across.threes", options.across.threes, false},
        {"across.fives", options.across.fives, false},
    };
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        if (!members[i].value)
            continue;
        text_printf(out, ", .options.%s = ", members[i].name);
        if (members[i].is_real)
            text_add_real(out, members[i].value, true);
        text_printf(out, members[i].is_real ? "f" : "%.0f", members[i].value);
    }
}

static void print_call_comment(struct text *out, const struct printer *printer,
                               const struct call *call, const char *place) {
    const struct ginc_tensor *result =
        &printer->program->tensors.items[call->loop ? call->loop_args[0] : call->operands[0]];
    bool is_kernel = call->result_count;
    text_add(out, "    /* ");
    add_comment_text(out, result->name, strlen(result->name));
    text_printf(
        out, " %s = %s%s%s",
        shape_text(printer->arena, (struct shape){result->count, result->rows, result->cols}),
        is_kernel ? call->kernel : "", is_kernel && call->loop ? ", " : "",
        !call->loop                    ? ""
        : strlen(call->loop->ops) > 40 ? call->loop->name
                                       : call->loop->ops);
    if (place) {
        text_add(out, "; ");
        add_comment_text(out, place, strlen(place));
    }
    text_add(out, " */\n");
}

static void print_call(struct text *out, const struct printer *printer, const struct call *call) {
    const char *place = place_text(printer->arena, call->span);
    print_call_comment(out, printer, call, place);
    struct text words = {printer->arena, (char[1024]){0}, 0, 1024};
    text_printf(&words, "{&ginc_%s", call->kernel);
    add_ids(&words, printer, ", {", call->operands, GINC_MAX_OPERANDS);
    if (call->loop)
        text_printf(&words, ", .loop = %s",
                    (const char *)map_get_bytes(&printer->loop_names, &call->loop, sizeof(void *)));
    add_ids(&words, printer, ", {", call->loop_args, GINC_MAX_LOOP_ARGS);
    add_options(&words, call->options);
    if (call->matmul)
        text_printf(&words, ", .matmul = &ginc_%s", call->matmul);
    text_add(out, "    ");
    text_add_wrapped(out, words.data, "     ");
    if (place && printer->options.keeps_sources) {
        text_add(out, ",\n     .source = ");
        add_c_string(out, place);
    }
    text_add(out, "},\n");
}

static void add_by_count(struct text *out, const char *member, const size_t *values) {
    for (size_t kind = 0; kind < GINC_COUNT_KINDS; kind++)
        if (values[kind])
            text_printf(out, "        .%s[%s] = %zu,\n", member, count_names[kind], values[kind]);
}

static void print_entry(struct text *calls, struct text *members, const struct printer *printer,
                        enum entry_kind kind) {
    const struct entry *entry = &printer->program->entries[kind];
    const char *name = entry_names[kind];
    if (entry->calls.count == 0)
        return;
    text_printf(calls, "\nstatic const struct ginc_call %s_calls[] = {\n", name);
    for (size_t i = 0; i < entry->calls.count; i++)
        print_call(calls, printer, &entry->calls.items[i]);
    text_add(calls, "};\n");

    text_printf(members,
                "    .%s = {\n        .calls = %s_calls,\n"
                "        .call_count = sizeof %s_calls / sizeof %s_calls[0],\n",
                name, name, name, name);
    add_by_count(members, "max_counts", entry->max_counts);
    add_by_count(members, "scratch", entry->scratch);
    for (size_t i = 0; i < GINC_OUTPUT_KINDS; i++)
        if (entry->outputs[i])
            text_printf(members, "        .outputs[%s] = %s,\n", output_names[i],
                        printer->tensor_names[entry->outputs[i]]);
    text_add(members, "    },\n");
}

void print_c(struct text *out, const struct experiment *experiment,
             const struct loop_program *program, struct c_options options) {
    struct arena *arena = out->arena;
    struct printer printer = {arena,
                              program,
                              options,
                              namer_create(arena, NULL),
                              .tensor_names =
                                  NEW_ARRAY(arena, const char *, program->tensors.count),
                              .loop_names = {.arena = arena}};
    printer.globals = namer_create(arena, &printer.routines);
    struct text empty = {.arena = arena};
    struct text routines = empty, entries = empty, members = empty, lists = empty, config = empty;
    print_routines(&routines, program, &printer.routines);
    const char *loops = print_loops(&printer), *tensor_names = print_tensor_names(&printer);

    text_printf(&members,
                "    .tensors = tensors,\n    .tensor_count = %zu,\n"
                "    .weights = weights,\n    .weight_count = %zu,\n"
                "    .weight_bytes = %zu,\n    .gradient_bytes = %zu,\n    .state_bytes = %zu,\n",
                program->tensors.count, program->weights.count, program->weight_bytes,
                program->gradient_bytes, program->state_bytes);
    for (enum entry_kind kind = 0; kind < ENTRY_KINDS; kind++)
        print_entry(&entries, &members, &printer, kind);
    print_settings(&members, &lists, experiment, options.checks_results);
    print_operative(&config, experiment->evaluator, experiment->train, false);

    const struct ginc_tokenizer *tokenizer = &experiment->tokenizer;
    const char *summary =
        arena_printf(arena, "%s for %s", arg_object(experiment->train, "model")->configurable->name,
                     arg_object(experiment->train, "task")->configurable->name);
    // clang-format off
    add_template(out, "program.c.in", (const char *[]){
        "version", GINC_VERSION,
        "march", options.march,
        "summary", summary,
        "routines", text_string(&routines),
        "loops", loops,
        "tensor_names", tensor_names,
        "tensors", print_tensors(&printer),
        "weights", print_weights(&printer),
        "entries", entries.data,
        "lists", text_string(&lists),
        "arguments", print_arguments(arena, experiment->train),
        "members", members.data,
        "config", c_long_string(arena, config.data),
        "model_config", c_long_string(arena, describe_model(experiment, false)),
        "encoder_config", c_long_string(arena, describe_model(experiment, true)),
        "tokenizer_config", c_long_string(arena, tokenizer->config),
        "tokenizer_json", c_long_string(arena, tokenizer->json),
        "tokenizer_model", c_long_bytes(arena, tokenizer->model, tokenizer->model_bytes),
        NULL});
    // clang-format on
}
