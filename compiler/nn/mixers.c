/* The layers through which tokens meet without attention. Each takes every example to be padded to
 * the greatest length. */
#include "nn/layer.h"

#include <math.h>

const char *const mixer_names[MIXER_KINDS] = {"none",   "fourier", "fractional_fourier",
                                              "linear", "random",  "attention"};

bool mixes_padding(enum mixer_kind kind) {
    return kind != MIX_NOTHING && kind != MIX_ATTENTION;
}

static struct node *basis(struct graph *g, size_t size) {
    const char *name = arena_printf(g->arena, "hermite_basis.%zu", size);
    struct node *table = weight(
        g, (struct weight_spec){.name = name, .rows = size, .cols = size, .table = hermite_basis});
    table->home->is_frozen = true;
    weight_of(g, table)->role = ROLE_TABLE;
    return table;
}

/* Each basis vector's number. An even size has no number size - 1. */
static struct node *basis_numbers(struct graph *g, size_t rows, size_t cols) {
    size_t size = rows * cols;
    struct node *places = count_up(g, rows, cols), *last = constant(g, (double)size - 1);
    return size % 2 ? places : where_less(g, places, last, places, constant(g, (double)size));
}

/* In the two bases, the transform only turns element (k, l) by order (k + l) / 4, so its real part
 * only scales it. That takes the same four products as the complex matrices would, and leaves no
 * matrix that depends on the order. */
static struct node *fractional_gains(struct context context, struct mixer_spec mixer,
                                     const struct node *x) {
    struct graph *g = context.g;
    size_t width = x->shape.cols, length = context.max_length;
    const char *name =
        mixer.learns_order
            ? arena_printf(g->arena, "%s.order", mixer.order_path ? mixer.order_path : context.path)
            : arena_printf(g->arena, "order %a of %zu", mixer.order, width);
    struct node *known = map_get(&g->tables, name);
    if (known)
        return known;
    struct weight_spec learned = {
        .name = name, .rows = 1, .cols = 1, .is_vector = true, .init_mean = mixer.order};
    struct node *order = mixer.learns_order ? weight(g, learned) : constant(g, mixer.order);
    struct node *rate = scale(g, order, 0.25), *down = basis_numbers(g, length, 1);
    struct node *numbers = add(g, down, basis_numbers(g, 1, width));
    struct node *gains =
        scale(g, wave(g, rate, numbers, constant(g, 0)), sqrt((double)(length * width)));
    gains = gather(g, named(g, "gains_by_position", gains), input(g, &stream_of(x)->positions));
    return *map_slot(&g->tables, name) = named(g, "gains", gains);
}

static struct node *fractional_fourier(struct context context, struct mixer_spec mixer,
                                       struct node *x) {
    struct graph *g = context.g;
    struct node *down = basis(g, context.max_length), *across = basis(g, x->shape.cols);
    struct node *gains = fractional_gains(context, mixer, x);
    x = named(g, "in_bases", matmul(g, mix_rows(g, down, false, x), false, across, true));
    return matmul(g, mix_rows(g, down, true, multiply(g, x, gains)), false, across, false);
}

static struct node *mixing_matrix(struct context context, enum mixer_kind kind, const char *name,
                                  size_t size) {
    struct node *matrix =
        weight(context.g, (struct weight_spec){.name = weight_name(context, name),
                                               .rows = size,
                                               .cols = size,
                                               .init_stddev = 1 / sqrt((double)size)});
    matrix->home->is_frozen |= kind == MIX_RANDOM;
    return matrix;
}

struct node *build_mixer(struct context context, const struct layer *layer, struct node *x) {
    struct graph *g = context.g;
    enum mixer_kind kind = layer->mixer.kind;
    if (kind == MIX_NOTHING)
        return x;
    if (kind == MIX_FOURIER)
        return fourier(g, x, context.max_length);
    if (kind == MIX_FRACTIONAL)
        return named(g, "mixed", fractional_fourier(context, layer->mixer, x));
    struct node *down = mixing_matrix(context, kind, "sequence_matrix", context.max_length);
    struct node *across = mixing_matrix(context, kind, "hidden_matrix", x->shape.cols);
    return named(g, "mixed", matmul(g, mix_rows(g, down, false, x), false, across, false));
}
