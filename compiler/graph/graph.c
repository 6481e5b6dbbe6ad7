#include "graph/graph.h"

#include "ops/ops.h"
#include "support/random.h"
#include "support/text.h"

#include <string.h>

const struct op op_leaf = {.name = "leaf", .kind = OP_LEAF};
const struct op op_constant = {.name = "constant", .kind = OP_CONSTANT};
const struct op op_result = {.name = "extra", .kind = OP_RESULT};

static const struct shape single = {GINC_FIXED, 1, 1};

struct graph *graph_create(struct diag *diag, struct weights *weights, bool is_training) {
    struct graph g = {diag,
                      diag->arena,
                      weights,
                      is_training,
                      .leaves = {.arena = diag->arena},
                      .tables = {.arena = diag->arena},
                      .scope = ""};
    return arena_copy(diag->arena, &g, sizeof g);
}

bool same_rows(struct shape a, struct shape b) {
    return a.count == b.count && (a.count != GINC_FIXED || a.rows == b.rows);
}

bool same_shape(struct shape a, struct shape b) {
    return same_rows(a, b) && a.cols == b.cols;
}

bool has_one_row(struct shape shape) {
    return same_rows(shape, single);
}

const char *shape_text(struct arena *arena, struct shape shape) {
    static const char *const counts[GINC_COUNT_KINDS] = {
        [GINC_EXAMPLES] = "examples",
        [GINC_TOKENS] = "tokens",
        [GINC_DISTINCT_TOKENS] = "distinct tokens",
        [GINC_SCORED] = "scored",
    };
    return shape.count == GINC_FIXED
               ? arena_printf(arena, "[%zu, %zu]", shape.rows, shape.cols)
               : arena_printf(arena, "[%s, %zu]", counts[shape.count], shape.cols);
}

/* The result takes the largest of its inputs' shapes, and of any that it was given. */
static bool broadcast(struct graph *g, struct node *y) {
    struct shape *shape = &y->shape;
    if (!shape->cols)
        *shape = single;
    for (size_t i = 0; i < MAX_INPUTS && y->in[i]; i++) {
        struct shape other = y->in[i]->shape, both = has_one_row(*shape) ? other : *shape;
        both.cols = shape->cols == 1 ? other.cols : shape->cols;
        if ((!has_one_row(other) && !same_rows(both, other)) ||
            (other.cols != 1 && other.cols != both.cols))
            return diag_error(g->diag, y->span, "cannot %s %s and %s", y->op->name,
                              shape_text(g->arena, *shape), shape_text(g->arena, other));
        *shape = both;
    }
    return true;
}

struct node *graph_append(struct graph *g, const struct node *node) {
    struct node *copy = arena_copy(g->arena, node, sizeof *node);
    copy->id = g->nodes.count;
    PUSH(g->arena, g->nodes, copy);
    if (copy->op->kind == OP_LEAF)
        *map_slot(&g->leaves, copy->home->name) = copy;
    return copy;
}

struct node *graph_add(struct graph *g, struct node node) {
    node.scope = g->scope;
    node.span = g->span;
    struct node *y = graph_append(g, &node);
    if (!y->name)
        named(g, y->op->name, y);
    if (y->op->kind == OP_ELEMENTWISE)
        broadcast(g, y);
    else if (y->op->kind == OP_KERNEL && !y->op->infer(g, y))
        y->shape = y->in[0]->shape; /* any will do: nothing is lowered after an error */
    return y;
}

struct node *graph_add_result(struct graph *g, struct node *kernel, const char *name,
                              struct shape shape) {
    size_t index = 0;
    while (kernel->results[index])
        index++;
    return kernel->results[index] =
               named(g, name, graph_add(g, (struct node){&op_result, {kernel}, .shape = shape}));
}

bool mismatch(struct graph *g, const struct node *y, size_t first, size_t second) {
    return diag_error(g->diag, y->span, "%s cannot take %s with %s", y->op->name,
                      shape_text(g->arena, y->in[first]->shape),
                      shape_text(g->arena, y->in[second]->shape));
}

double row_count(struct shape shape, const double *counts) {
    return shape.count == GINC_FIXED ? (double)shape.rows : counts[shape.count];
}

bool is_stored(const struct node *node) {
    return node->home && node->op->kind != OP_LEAF;
}

struct node *workspace_of(const struct node *node) {
    struct node *last = NULL;
    for (size_t i = 0; node->op->ends_with_workspace && i < MAX_RESULTS && node->results[i]; i++)
        last = node->results[i];
    return last;
}

void graph_store(struct graph *g, struct storage *home, struct node *value) {
    if (g->guard)
        value = where_finite(g, g->guard, value, leaf(g, home));
    bool is_read = map_get(&g->leaves, home->name);
    bool is_computed = value->op->kind != OP_LEAF && value->op->kind != OP_CONSTANT;
    struct shape shape = home->holds_distinct_rows ? value->shape : home->shape;
    if (is_read || !is_computed || value->home || !same_shape(value->shape, shape))
        value = copy(g, value, shape);
    value->home = home;
}

bool *graph_live_nodes(const struct graph *g) {
    bool *is_live = NEW_ARRAY(g->arena, bool, g->nodes.count);
    for (size_t i = 0; i < GINC_OUTPUT_KINDS; i++)
        if (g->outputs[i])
            is_live[g->outputs[i]->id] = true;
    for (size_t id = g->nodes.count; id--;) {
        const struct node *node = g->nodes.items[id];
        is_live[id] |= is_stored(node);
        for (size_t i = 0; is_live[id] && i < MAX_INPUTS && node->in[i]; i++)
            is_live[node->in[i]->id] = true;
        for (size_t i = 0; is_live[id] && i < MAX_RESULTS && node->results[i]; i++)
            is_live[node->results[i]->id] = true; /* the kernel writes them anyway */
    }
    return is_live;
}

struct node *leaf(struct graph *g, struct storage *storage) {
    struct node *known = map_get(&g->leaves, storage->name);
    return known ? known
                 : graph_add(g, (struct node){&op_leaf, .shape = storage->shape,
                                              .dtype = storage->dtype, .home = storage,
                                              .name = storage->name});
}

struct node *input(struct graph *g, enum ginc_input which) {
    return wide_input(g, which, 1);
}

struct node *wide_input(struct graph *g, enum ginc_input which, size_t cols) {
    static const struct {
        const char *name;
        enum ginc_count count;
        enum ginc_dtype dtype;
    } inputs[GINC_INPUT_KINDS] = {
        [GINC_TOKEN_IDS] = {"token_ids", GINC_TOKENS, GINC_I32},
        [GINC_TOKEN_SLOTS] = {"token_slots", GINC_TOKENS, GINC_I32},
        [GINC_TOKEN_TYPES] = {"token_types", GINC_TOKENS, GINC_I32},
        [GINC_TOKEN_POSITIONS] = {"token_positions", GINC_TOKENS, GINC_I32},
        [GINC_TOKEN_EXAMPLES] = {"token_examples", GINC_TOKENS, GINC_I32},
        [GINC_TOKEN_KEYS] = {"token_keys", GINC_TOKENS, GINC_I32},
        [GINC_FIRST_TOKENS] = {"first_tokens", GINC_EXAMPLES, GINC_I32},
        [GINC_EXAMPLE_KEYS] = {"example_keys", GINC_EXAMPLES, GINC_I32},
        [GINC_LABELS] = {"labels", GINC_EXAMPLES, GINC_I32},
        [GINC_LOSS_WEIGHTS] = {"loss_weights", GINC_EXAMPLES, GINC_F32},
        [GINC_LAST_TOKENS] = {"last_tokens", GINC_EXAMPLES, GINC_I32},
        [GINC_TARGETS] = {"targets", GINC_EXAMPLES, GINC_F32},
        [GINC_SCORED_TOKENS] = {"scored_tokens", GINC_SCORED, GINC_I32},
        [GINC_SCORED_LABELS] = {"scored_labels", GINC_SCORED, GINC_I32},
        [GINC_SCORED_WEIGHTS] = {"scored_weights", GINC_SCORED, GINC_F32},
        [GINC_UPDATES_DONE] = {"updates_done", GINC_FIXED, GINC_F32},
        [GINC_WARMUP_STEPS] = {"warmup_steps", GINC_FIXED, GINC_F32},
        [GINC_TOTAL_STEPS] = {"total_steps", GINC_FIXED, GINC_F32},
        [GINC_GRADIENT_NORM] = {"gradient_norm", GINC_FIXED, GINC_F32},
        [GINC_TOKEN_OWNERS] = {"token_owners", GINC_TOKENS, GINC_I32},
        [GINC_TOKEN_MASK] = {"token_mask", GINC_TOKENS, GINC_F32},
    };
    struct storage storage = {inputs[which].name,
                              GINC_INPUT,
                              which,
                              {inputs[which].count, 1, cols},
                              .dtype = inputs[which].dtype};
    return leaf(g, arena_copy(g->arena, &storage, sizeof storage));
}

struct node *constant(struct graph *g, double value) {
    return graph_add(g, (struct node){&op_constant, .shape = single, .constant = value});
}

struct node *key(struct graph *g, const char *name, uint64_t seed) {
    struct storage storage = {arena_printf(g->arena, "%s.key", name), GINC_KEY,
                              (uint32_t)derive_key(seed, hash_bytes(name, strlen(name))), single,
                              .dtype = GINC_I32};
    return leaf(g, arena_copy(g->arena, &storage, sizeof storage));
}

struct node *named(struct graph *g, const char *name, struct node *node) {
    node->name = arena_printf(g->arena, "%s%s%s", node->scope, *node->scope ? "." : "", name);
    return node;
}

void set_scope(struct graph *g, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g->scope = arena_vprintf(g->arena, format, args);
    va_end(args);
}
