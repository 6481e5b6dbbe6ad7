#include "models/mixers.h"

#include "graph/weights.h"
#include "ops/ops.h"
#include "support/portable_log.h"

#include <math.h>

const char *const mixer_names[MIXER_KINDS] = {"none",   "fourier", "fractional_fourier",
                                              "linear", "random",  "attention"};

bool mixes_padding(enum mixer_kind kind) {
    return kind != MIX_NOTHING && kind != MIX_ATTENTION;
}

static struct node *basis(struct graph *g, size_t size) {
    const char *name = arena_printf(g->arena, "hermite_basis.%zu", size);
    struct node *table = weight(g, (struct weight_spec){name, size, size, .table = hermite_basis});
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
static struct node *fractional_gains(struct graph *g, struct mixer mixer, const char *path,
                                     size_t width) {
    const char *name = mixer.learns_order
                           ? arena_printf(g->arena, "%s.order", path)
                           : arena_printf(g->arena, "order %a of %zu", mixer.order, width);
    struct node *known = map_get(&g->tables, name);
    if (known)
        return known;
    struct node *order =
        mixer.learns_order
            ? weight(g, (struct weight_spec){name, 1, 1, .is_vector = true, .mean = mixer.order})
            : constant(g, mixer.order);
    struct node *rate = scale(g, order, 0.25), *down = basis_numbers(g, mixer.length, 1);
    struct node *numbers = add(g, down, basis_numbers(g, 1, width));
    struct node *gains =
        scale(g, wave(g, rate, numbers, constant(g, 0)), sqrt((double)(mixer.length * width)));
    return *map_slot(&g->tables, name) =
               named(g, "gains", gather(g, gains, input(g, GINC_TOKEN_POSITIONS)));
}

static struct node *fractional_fourier(struct graph *g, struct mixer mixer, const char *path,
                                       struct node *x) {
    struct node *down = basis(g, mixer.length), *across = basis(g, x->shape.cols);
    struct node *gains = fractional_gains(g, mixer, path, x->shape.cols);
    x = matmul(g, mix_rows(g, down, false, x), false, across, true);
    return matmul(g, mix_rows(g, down, true, multiply(g, x, gains)), false, across, false);
}

static struct node *mixing_matrix(struct graph *g, struct mixer mixer, const char *path,
                                  const char *name, size_t size) {
    struct node *matrix =
        weight(g, (struct weight_spec){arena_printf(g->arena, "%s.%s", path, name), size, size,
                                       .init_stddev = 1 / sqrt((double)size)});
    matrix->home->is_frozen |= mixer.kind == MIX_RANDOM;
    return matrix;
}

struct node *mix_tokens(struct graph *g, struct mixer mixer, const char *path,
                        const char *shared_path, struct node *x) {
    if (mixer.kind == MIX_NOTHING)
        return x;
    if (mixer.kind == MIX_FOURIER)
        return fourier(g, x, mixer.length);
    if (mixer.kind == MIX_FRACTIONAL)
        return fractional_fourier(g, mixer, shared_path, x);
    struct node *down = mixing_matrix(g, mixer, path, "sequence_matrix", mixer.length);
    struct node *across = mixing_matrix(g, mixer, path, "hidden_matrix", x->shape.cols);
    return matmul(g, mix_rows(g, down, false, x), false, across, false);
}

/* Column c is a cosine, or a sine where is_sine[c] is 1, of position / base^(evens[c] / width). */
static struct node *waves(struct graph *g, size_t length, double base, struct node *evens,
                          struct node *is_sine) {
    double fall = portable_log(1 / base) / (double)evens->shape.cols;
    struct node *rates = scale(g, exponential(g, scale(g, evens, fall)), 1 / (2 * M_PI));
    struct node *phases = scale(g, is_sine, -0.25);
    return wave(g, rates, count_up(g, length, 1), phases);
}

struct node *sinusoids(struct graph *g, size_t length, size_t width, double base) {
    struct node *columns = count_up(g, 1, width), *half = constant(g, 0.5);
    struct node *signs = wave(g, half, columns, constant(g, 0));
    struct node *is_even = multiply_add(g, signs, half, half), *sum = add(g, columns, is_even);
    return waves(g, length, base, subtract(g, sum, constant(g, 1)), is_even);
}

struct node *rotary_angles(struct graph *g, size_t length, size_t head_size, double base) {
    const char *name = arena_printf(g->arena, "angles %a of %zu", base, head_size);
    struct node *known = map_get(&g->tables, name);
    if (known)
        return known;
    struct node *doubled = scale(g, count_up(g, 1, head_size), 2), *zero = constant(g, 0);
    struct node *size = constant(g, (double)head_size);
    struct node *is_sine = where_less(g, doubled, size, zero, constant(g, 1));
    struct node *evens = subtract(g, doubled, multiply(g, is_sine, size));
    return *map_slot(&g->tables, name) = named(g, "angles", waves(g, length, base, evens, is_sine));
}
