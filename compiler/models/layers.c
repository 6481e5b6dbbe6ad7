#include "models/layers.h"

#include "graph/weights.h"
#include "ops/ops.h"
#include "support/text.h"

#include <math.h>

static const char *join(struct graph *g, const char *path, const char *name) {
    return arena_printf(g->arena, "%s.%s", path, name);
}

struct node *matrix_weight(struct graph *g, const struct transformer *model, const char *path,
                           size_t rows, size_t cols) {
    return weight(g, (struct weight_spec){join(g, path, "weight"), rows, cols,
                                          .init_stddev = model->init_stddev});
}

struct node *bias_weight(struct graph *g, const char *path, size_t cols) {
    return weight(g, (struct weight_spec){join(g, path, "bias"), 1, cols, .is_vector = true});
}

/* The run's seed is in each row's key already. */
static struct node *drop(struct graph *g, struct node *x, double rate, const char *name) {
    if (!g->is_training || rate == 0)
        return x;
    struct node *row_keys =
        input(g, x->shape.count == GINC_EXAMPLES ? GINC_EXAMPLE_KEYS : GINC_TOKEN_KEYS);
    if (x->shape.count == GINC_SCORED)
        row_keys = gather(g, row_keys, input(g, GINC_SCORED_TOKENS));
    struct node *mask = dropout_mask(g, row_keys, key(g, name, 0), x->shape.cols, rate);
    return named(g, "dropped", multiply(g, x, mask));
}

struct node *dropout(struct graph *g, struct node *x, double rate) {
    return drop(g, x, rate, join(g, g->scope, "dropout"));
}

static struct node *part_weight(struct graph *g, struct dense layer, const char *name,
                                struct weight_spec spec) {
    spec.name = join(g, layer.path, name);
    if (layer.parts) {
        spec.joined_name = spec.name;
        spec.name = arena_printf(g->arena, "%s.part%u.%s", layer.path, layer.part, name);
        spec.part = layer.part;
        spec.parts = layer.parts;
    }
    return weight(g, spec);
}

/* As in PEFT, a target is a module's whole path, or its last components. */
static bool is_targeted(struct graph *g, struct adapter *adapter, const char *path) {
    bool is_any = false;
    for (size_t i = 0; adapter && g->role != ROLE_HEAD && i < adapter->targets.count; i++) {
        struct adapter_target *target = &adapter->targets.items[i];
        bool matches = equal(path, target->name) || ends_with(path, join(g, "", target->name));
        target->is_matched |= matches;
        is_any |= matches;
    }
    return is_any;
}

/* The two matrices are laid out so that their product has the layout of the layer's own. */
static struct node *adapt(struct graph *g, const struct adapter *adapter, struct node *x,
                          struct dense layer, struct weight *base) {
    size_t in = x->shape.cols, rank = adapter->rank;
    bool flips = !layer.is_input_major;
    enum weight_role role = g->role;
    g->role = ROLE_ADAPTER;
    /* The init_stddev is that of PEFT's uniform draw. The parts of a joined layer share A. */
    struct node *a =
        weight(g, (struct weight_spec){join(g, layer.path, "lora_A"), flips ? rank : in,
                                       flips ? in : rank, .init_stddev = 1 / sqrt(3 * (double)in)});
    struct node *b = part_weight(g, layer, "lora_B",
                                 (struct weight_spec){.rows = flips ? layer.width : rank,
                                                      .cols = flips ? rank : layer.width});
    g->role = role;
    base->adapter[flips] = weight_of(g, a);
    base->adapter[!flips] = weight_of(g, b);
    base->adapter_scale = adapter->scale;
    struct node *narrow = matmul(g, drop(g, x, adapter->dropout, a->name), false, a, flips);
    return matmul(g, scale(g, narrow, adapter->scale), false, b, flips);
}

struct node *dense(struct graph *g, const struct transformer *model, struct node *x,
                   struct dense layer) {
    size_t in = x->shape.cols;
    bool flips = !layer.is_input_major;
    struct node *matrix =
        part_weight(g, layer, "weight",
                    (struct weight_spec){.rows = flips ? layer.width : in,
                                         .cols = flips ? in : layer.width,
                                         .init_stddev = layer.init_stddev ? layer.init_stddev
                                                                          : model->init_stddev});
    struct node *change = is_targeted(g, model->adapter, layer.path)
                              ? adapt(g, model->adapter, x, layer, weight_of(g, matrix))
                              : NULL;
    struct node *y = matmul(g, x, false, matrix, flips);
    if (!layer.has_no_bias)
        y = add(
            g, y,
            part_weight(g, layer, "bias",
                        (struct weight_spec){.rows = 1, .cols = layer.width, .is_vector = true}));
    return change ? add(g, y, change) : y;
}

struct node *gain_weight(struct graph *g, const char *path, size_t cols) {
    return weight(
        g, (struct weight_spec){join(g, path, "weight"), 1, cols, .is_vector = true, .mean = 1});
}

struct node *normalize(struct graph *g, const char *path, double epsilon, struct node *x) {
    struct node *gain = gain_weight(g, path, x->shape.cols);
    return layer_norm(g, x, gain, bias_weight(g, path, x->shape.cols), epsilon);
}

struct node *self_attention(struct graph *g, struct node *const qkv[3], size_t heads,
                            bool is_causal, double dropout_rate) {
    struct ginc_options options = {.heads = (uint32_t)heads,
                                   .is_causal = is_causal,
                                   .dropout = g->is_training ? (float)dropout_rate : 0};
    return attention(g, qkv[0], qkv[1], qkv[2], key(g, join(g, g->scope, "weights_dropout"), 0),
                     options);
}
