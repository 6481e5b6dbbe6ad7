/* Learning rates, as graph code. They follow Hugging Face: a warm-up's first update has rate 0. */
#include "library/library.h"

static bool prepare_warmup(struct experiment *experiment, struct object *schedule) {
    experiment->settings.warmup_steps = arg_size(schedule, "warmup_steps");
    experiment->settings.warmup_ratio = arg_real(schedule, "warmup_ratio");
    bool needs_end = (find_param(schedule->configurable, "decay_steps") &&
                      arg_is_none(schedule, "decay_steps")) ||
                     (experiment->settings.warmup_ratio > 0 && !experiment->settings.warmup_steps);
    return !needs_end || !experiment->settings.is_endless ||
           diag_error_hint(experiment->diag, arg_span(experiment->train, "num_epochs"),
                           "set train.num_epochs or train.num_steps, or give the schedule its own "
                           "lengths in steps",
                           "this run never ends, but its schedule needs an end");
}

/* done / whole, where a whole of 0 counts as 1. */
static struct node *share(struct graph *g, struct node *done, struct node *whole) {
    return divide(g, done, maximum(g, whole, constant(g, 1)));
}

static struct node *after_warmup(struct graph *g, double peak, struct node *rate) {
    struct node *done = input(g, GINC_UPDATES_DONE), *warmup = input(g, GINC_WARMUP_STEPS);
    struct node *rising = named(g, "rising", scale(g, share(g, done, warmup), peak));
    return where_less(g, done, warmup, rising, rate);
}

/* From 1 at the end of the warm-up to 0 at that of the decay, and below 0 after it. */
static struct node *share_left(struct graph *g, const struct object *schedule) {
    struct node *end = arg_is_none(schedule, "decay_steps")
                           ? input(g, GINC_TOTAL_STEPS)
                           : constant(g, arg_real(schedule, "decay_steps"));
    struct node *steps_left = subtract(g, end, input(g, GINC_UPDATES_DONE));
    return named(g, "left", share(g, steps_left, subtract(g, end, input(g, GINC_WARMUP_STEPS))));
}

/* `curve` falls from 1 to 0 with `left`. */
static struct node *fall_along(struct graph *g, const struct object *schedule, double peak,
                               struct node *left, struct node *curve) {
    double end_rate = arg_real(schedule, "end_lr");
    struct node *floor = constant(g, end_rate);
    struct node *falling =
        named(g, "falling", multiply_add(g, curve, constant(g, peak - end_rate), floor));
    return after_warmup(g, peak, where_less(g, constant(g, 0), left, falling, floor));
}

// clang-format off
#define WARMUP_PARAMS                                                                              \
    {"warmup_steps", TYPE_INT, "0", "[0, 1e15]", .on_resume = GINC_FOLLOWS_LENGTH,                 \
     .doc = "Updates in the rise. Above 0, it wins over `warmup_ratio`."},                         \
    {"warmup_ratio", TYPE_FLOAT, "0.0", "[0, 1]", .on_resume = GINC_FOLLOWS_LENGTH,                \
     .doc = "The rise as a share of the run, rounded up."}
#define FALL_PARAMS                                                                                \
    {"decay_steps", TYPE_INT | TYPE_NONE, "None", "[1, 1e15]", .on_resume = GINC_FOLLOWS_LENGTH,   \
     .doc = "Updates, the rise included, after which the rate is `end_lr`. None is the whole "     \
            "run."},                                                                               \
    {"end_lr", TYPE_FLOAT, "0.0", "[0, 1e30]", .doc = "The last rate."}
// clang-format on

static struct node *polynomial_rate(struct graph *g, const struct object *schedule, double peak) {
    struct node *left = share_left(g, schedule);
    return fall_along(g, schedule, peak, left, power(g, left, arg_real(schedule, "power")));
}

const struct configurable polynomial_decay = {
    .name = "PolynomialDecay",
    .type = TYPE_SCHEDULE,
    .hooks = &(const struct schedule_hooks){prepare_warmup, polynomial_rate},
    .doc = "A linear rise from 0 to `train.learning_rate`, then a fall to `end_lr`.",
    .params =
        (const struct param[]){
            WARMUP_PARAMS,
            FALL_PARAMS,
            {"power", TYPE_FLOAT, "1.0", "[0, 100]",
             .doc = "The fall's power; 1 is linear, 0 flat."},
            {0},
        },
};

/* (1 - cos(pi left)) / 2 as a square, which stays accurate towards the end. */
static struct node *cosine_rate(struct graph *g, const struct object *schedule, double peak) {
    struct node *left = share_left(g, schedule), *quarter = constant(g, 0.25);
    struct node *sine = wave(g, left, quarter, constant(g, -0.25));
    return fall_along(g, schedule, peak, left, multiply(g, sine, sine));
}

const struct configurable cosine_decay = {
    .name = "CosineDecay",
    .type = TYPE_SCHEDULE,
    .hooks = &(const struct schedule_hooks){prepare_warmup, cosine_rate},
    .doc = "A linear rise, then half a cosine wave down to `end_lr`.",
    .params = (const struct param[]){WARMUP_PARAMS, FALL_PARAMS, {0}},
};

static struct node *inverse_sqrt_rate(struct graph *g, const struct object *schedule, double peak) {
    struct node *warmup = input(g, GINC_WARMUP_STEPS), *zero = constant(g, 0);
    struct node *timescale = arg_is_none(schedule, "timescale")
                                 ? where_less(g, zero, warmup, warmup, constant(g, 10000))
                                 : constant(g, arg_real(schedule, "timescale"));
    struct node *since = maximum(g, subtract(g, input(g, GINC_UPDATES_DONE), warmup), zero);
    struct node *curve = square_root(g, divide(g, timescale, add(g, since, timescale)));
    return after_warmup(g, peak, scale(g, curve, peak));
}

const struct configurable inverse_sqrt = {
    .name = "InverseSqrt",
    .type = TYPE_SCHEDULE,
    .hooks = &(const struct schedule_hooks){prepare_warmup, inverse_sqrt_rate},
    .doc = "A linear rise, then the peak over the root of 1 + (updates since) / `timescale`. It "
           "needs no end.",
    .params =
        (const struct param[]){
            WARMUP_PARAMS,
            {"timescale", TYPE_INT | TYPE_NONE, "None", "[1, 1e15]",
             .doc = "None is the length of the rise, or 10,000 if there is none."},
            {0},
        },
};

static struct node *flat_rate(struct graph *g, const struct object *schedule, double peak) {
    (void)schedule;
    return after_warmup(g, peak, constant(g, peak));
}

const struct configurable constant_rate = {
    .name = "Constant",
    .type = TYPE_SCHEDULE,
    .hooks = &(const struct schedule_hooks){prepare_warmup, flat_rate},
    .doc = "A linear rise, if any, then `train.learning_rate` for good. It needs no end.",
    .params = (const struct param[]){WARMUP_PARAMS, {0}},
};
