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

static struct node *polynomial_rate(struct graph *g, const struct object *schedule, double peak) {
    double end_rate = arg_real(schedule, "end_lr"), power = arg_real(schedule, "power");
    struct node *end = arg_is_none(schedule, "decay_steps")
                           ? input(g, GINC_TOTAL_STEPS)
                           : constant(g, arg_real(schedule, "decay_steps"));
    struct node *steps_left = subtract(g, end, input(g, GINC_UPDATES_DONE));
    struct node *left =
        named(g, "left", share(g, steps_left, subtract(g, end, input(g, GINC_WARMUP_STEPS))));
    struct node *curve =
        power == 1
            ? left
            : exponential(g, scale(g, logarithm(g, maximum(g, left, constant(g, 1e-30))), power));
    struct node *floor = constant(g, end_rate);
    struct node *falling =
        named(g, "falling", multiply_add(g, curve, constant(g, peak - end_rate), floor));
    return after_warmup(g, peak, where_less(g, constant(g, 0), left, falling, floor));
}

const struct configurable polynomial_decay = {
    .name = "PolynomialDecay",
    .type = TYPE_SCHEDULE,
    .hooks = &(const struct schedule_hooks){prepare_warmup, polynomial_rate},
    .doc = "A linear rise from 0 to `train.learning_rate`, then a fall to `end_lr`.",
    .params =
        (const struct param[]){
            {"warmup_steps", TYPE_INT, "0", "[0, 1e15]", .on_resume = GINC_FOLLOWS_LENGTH,
             .doc = "Updates in the rise. Above 0, it wins over `warmup_ratio`."},
            {"warmup_ratio", TYPE_FLOAT, "0.0", "[0, 1]", .on_resume = GINC_FOLLOWS_LENGTH,
             .doc = "The rise as a share of the run, rounded up."},
            {"decay_steps", TYPE_INT | TYPE_NONE, "None", "[1, 1e15]",
             .on_resume = GINC_FOLLOWS_LENGTH,
             .doc = "Updates, the rise included, after which the rate is `end_lr`. None is the "
                    "whole run."},
            {"end_lr", TYPE_FLOAT, "0.0", "[0, 1e30]", .doc = "The last rate."},
            {"power", TYPE_FLOAT, "1.0", "[0, 100]",
             .doc = "The fall's power; 1 is linear, 0 flat."},
            {0},
        },
};
