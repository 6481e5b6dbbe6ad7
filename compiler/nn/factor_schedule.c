/* T5X's create_learning_rate_scheduler: a product of named factors. */
#include "nn/schedules.h"
#include "ops/ops.h"

static struct node *minimum(struct graph *g, struct node *a, struct node *b) {
    return where_less(g, a, b, a, b);
}

/* floor(t / period), for whole numbers. Adding 2^23 rounds a float to a whole number. */
static struct node *whole_periods(struct graph *g, struct node *t, double period) {
    struct node *large = constant(g, 0x1p23), *length = constant(g, period), *one = constant(g, 1);
    struct node *nearest = subtract(g, add(g, divide(g, t, length), large), large);
    struct node *before = subtract(g, nearest, one);
    return where_less(g, t, multiply(g, nearest, length), before, nearest);
}

/* (1 + cos(pi f)) / 2 as a square, where f is the share of the cycle that is done. */
static struct node *cosine_factor(struct graph *g, struct node *since, double cycle) {
    struct node *done = subtract(g, since, scale(g, whole_periods(g, since, cycle), cycle));
    struct node *quarter_turn = constant(g, 0.25 / cycle);
    struct node *root = wave(g, done, quarter_turn, constant(g, 0));
    return multiply(g, root, root);
}

static struct node *factor_of(struct graph *g, const struct schedule_spec *schedule,
                              enum rate_factor factor, struct node *t) {
    struct node *one = constant(g, 1), *warmup = constant(g, schedule->warmup_steps);
    struct node *risen = divide(g, t, warmup), *later = maximum(g, t, warmup);
    switch (factor) {
    case LINEAR_WARMUP:
        return minimum(g, one, risen);
    case RSQRT_DECAY:
        return divide(g, one, square_root(g, later));
    case RSQRT_NORMALIZED_DECAY:
        return square_root(g, divide(g, warmup, later));
    case LINEAR_DECAY: {
        struct node *falling =
            add(g, one, scale(g, subtract(g, warmup, t), schedule->decay_factor));
        return scale(g, minimum(g, risen, falling), schedule->peak);
    }
    case DECAY_EVERY: {
        struct node *count = whole_periods(g, t, schedule->steps_per_decay);
        return exponential(g,
                           multiply(g, count, logarithm(g, constant(g, schedule->decay_factor))));
    }
    case COSINE_DECAY:
        return cosine_factor(g, subtract(g, later, warmup), schedule->steps_per_cycle);
    default:
        return constant(g, schedule->peak);
    }
}

struct node *product_rate(struct graph *g, const struct schedule_spec *schedule) {
    struct node *done = input(g, &updates_done_port);
    struct node *t = subtract(g, done, constant(g, schedule->step_offset));
    t = named(g, "steps", maximum(g, t, constant(g, 0)));
    struct node *rate = constant(g, 1);
    for (size_t i = 0; i < schedule->factors.count; i++)
        rate = multiply(g, rate, factor_of(g, schedule, schedule->factors.items[i], t));
    return copy(g, maximum(g, rate, constant(g, schedule->min_lr)), done->shape);
}
