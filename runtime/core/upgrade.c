/* Builds the tables of a program from release 0.1, which declares none. Its enums' values become
 * the indexes, so its tensors need no change. No other file knows that release's form. */
#include "core/program.h"
#include "support/memory.h"

#include <stdlib.h>

_Static_assert(GINC_COUNT_KINDS == 5 && GINC_INPUT_KINDS == 21 && GINC_OUTPUT_KINDS == 6,
               "these enums are closed: declare a new dim or port by name");

enum { ENTRY_COUNT = 4, LOSS_COUNT = 2 };

static const struct ginc_dim dims[GINC_COUNT_KINDS] = {
    [GINC_FIXED] = {"fixed"},          [GINC_EXAMPLES] = {"examples"},
    [GINC_TOKENS] = {"tokens"},        [GINC_DISTINCT_TOKENS] = {"distinct_tokens"},
    [GINC_SCORED] = {"scored_tokens"},
};

#define COLUMN(port_name, port_dim, port_dtype)                                                    \
    { .name = port_name, .dim = port_dim, .cols = 1, .dtype = port_dtype }

static const struct ginc_port inputs[GINC_INPUT_KINDS] = {
    [GINC_TOKEN_IDS] = COLUMN("token_ids", GINC_TOKENS, GINC_I32),
    [GINC_TOKEN_SLOTS] = COLUMN("token_slots", GINC_TOKENS, GINC_I32),
    [GINC_TOKEN_TYPES] = COLUMN("token_types", GINC_TOKENS, GINC_I32),
    [GINC_TOKEN_POSITIONS] = COLUMN("token_positions", GINC_TOKENS, GINC_I32),
    [GINC_TOKEN_EXAMPLES] = COLUMN("token_examples", GINC_TOKENS, GINC_I32),
    [GINC_TOKEN_KEYS] = COLUMN("token_keys", GINC_TOKENS, GINC_I32),
    [GINC_FIRST_TOKENS] = COLUMN("first_tokens", GINC_EXAMPLES, GINC_I32),
    [GINC_LAST_TOKENS] = COLUMN("last_tokens", GINC_EXAMPLES, GINC_I32),
    [GINC_EXAMPLE_KEYS] = COLUMN("example_keys", GINC_EXAMPLES, GINC_I32),
    [GINC_LABELS] = COLUMN("labels", GINC_EXAMPLES, GINC_I32),
    [GINC_LOSS_WEIGHTS] = COLUMN("loss_weights", GINC_EXAMPLES, GINC_F32),
    [GINC_TARGETS] = COLUMN("targets", GINC_EXAMPLES, GINC_F32),
    [GINC_SCORED_TOKENS] = COLUMN("scored_tokens", GINC_SCORED, GINC_I32),
    [GINC_SCORED_LABELS] = COLUMN("scored_labels", GINC_SCORED, GINC_I32),
    [GINC_SCORED_WEIGHTS] = COLUMN("scored_weights", GINC_SCORED, GINC_F32),
    [GINC_UPDATES_DONE] = COLUMN("updates_done", GINC_FIXED, GINC_F32),
    [GINC_WARMUP_STEPS] = COLUMN("warmup_steps", GINC_FIXED, GINC_F32),
    [GINC_TOTAL_STEPS] = COLUMN("total_steps", GINC_FIXED, GINC_F32),
    [GINC_GRADIENT_NORM] = COLUMN("gradient_norm", GINC_FIXED, GINC_F32),
    [GINC_TOKEN_OWNERS] = COLUMN("token_segments", GINC_TOKENS, GINC_I32),
    [GINC_TOKEN_MASK] = COLUMN("token_mask", GINC_TOKENS, GINC_F32),
};

/* An output that is written takes its shape from its tensor. */
static const struct ginc_port outputs[GINC_OUTPUT_KINDS] = {
    [GINC_LOSSES] = COLUMN("losses", GINC_EXAMPLES, GINC_F32),
    [GINC_SCORED_LOSSES] = COLUMN("scored_losses", GINC_SCORED, GINC_F32),
    [GINC_LOGITS] = {"logits"},
    [GINC_GUESSES] = {"guesses"},
    [GINC_LEARNING_RATE] = {"learning_rate"},
    [GINC_LOSS_SCALE] = {"loss_scale"},
};

static const struct ginc_loss losses[LOSS_COUNT] = {
    {.name = "example_loss", .values = GINC_LOSSES, .weights = GINC_LOSS_WEIGHTS, .weight = 1},
    {.name = "token_loss",
     .values = GINC_SCORED_LOSSES,
     .weights = GINC_SCORED_WEIGHTS,
     .weight = 1},
};

struct entry_tables {
    struct ginc_region regions[GINC_COUNT_KINDS];
    uint32_t reads[GINC_INPUT_KINDS];
    struct ginc_result writes[GINC_OUTPUT_KINDS];
};

struct upgraded {
    struct ginc_program program; /* first, so that freeing it frees all */
    struct ginc_port inputs[GINC_INPUT_KINDS], outputs[GINC_OUTPUT_KINDS];
    struct ginc_head head;
    struct ginc_entry entries[ENTRY_COUNT];
    struct entry_tables tables[ENTRY_COUNT];
};

static void add_entry(struct upgraded *to, const char *name, const struct ginc_entry *old) {
    const struct ginc_tensor *tensors = to->program.tensors;
    struct entry_tables *tables = &to->tables[to->program.entry_count];
    struct ginc_entry *entry = &to->entries[to->program.entry_count++];
    *entry = (struct ginc_entry){.calls = old->calls,
                                 .call_count = old->call_count,
                                 .name = name,
                                 .regions = tables->regions,
                                 .reads = tables->reads,
                                 .writes = tables->writes};
    for (size_t dim = 0; dim < GINC_COUNT_KINDS; dim++)
        tables->regions[dim] = (struct ginc_region){old->max_counts[dim], old->scratch[dim]};
    for (uint32_t output = 0; output < GINC_OUTPUT_KINDS; output++) {
        ginc_id id = old->outputs[output];
        if (!id)
            continue;
        tables->writes[entry->write_count++] = (struct ginc_result){output, id};
        to->outputs[output].dim = tensors[id].count;
        to->outputs[output].cols = tensors[id].cols;
    }
    bool *is_used = list_used_tensors(&to->program, entry);
    for (ginc_id id = 1; id < to->program.tensor_count; id++) {
        uint32_t input = (uint32_t)tensors[id].offset;
        if (is_used[id] && tensors[id].place == GINC_INPUT && input < GINC_INPUT_KINDS &&
            !entry_reads(entry, input))
            tables->reads[entry->read_count++] = input;
    }
    free(is_used);
}

struct ginc_program *program_upgrade(const struct ginc_program *released) {
    struct upgraded *to = allocate(1, sizeof *to);
    struct ginc_program *program = &to->program;
    *program = *released;
    program->init = program->forward = program->gradient = program->update = (struct ginc_entry){0};
    program->task = (struct ginc_task){0};

    for (size_t i = 0; i < GINC_INPUT_KINDS; i++)
        to->inputs[i] = inputs[i];
    to->inputs[GINC_TARGETS].cols = released->task.label_count;
    for (size_t i = 0; i < GINC_OUTPUT_KINDS; i++)
        to->outputs[i] = outputs[i];
    to->head = (struct ginc_head){"task", released->task};
    add_entry(to, "init", &released->init);
    add_entry(to, "forward", &released->forward);
    add_entry(to, "gradient", &released->gradient);
    add_entry(to, "update", &released->update);

    program->dims = dims;
    program->dim_count = GINC_COUNT_KINDS;
    program->inputs = to->inputs;
    program->input_count = GINC_INPUT_KINDS;
    program->outputs = to->outputs;
    program->output_count = GINC_OUTPUT_KINDS;
    program->losses = losses;
    program->loss_count = LOSS_COUNT;
    program->heads = &to->head;
    program->head_count = 1;
    program->entries = to->entries;
    return program;
}
