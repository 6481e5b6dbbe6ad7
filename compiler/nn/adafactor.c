/* Adafactor, as T5X has it. A large matrix keeps only the running means of its squared gradient
 * along each row and each column. */
#include "nn/optimizers.h"

struct scalars {
    struct node *keep, *take; /* beta and 1 - beta */
};

/* beta = 1 - t^-decay_rate, where t counts this update. */
static const void *begin_adafactor(struct graph *g, const struct optimizer *optimizer,
                                   struct node *step) {
    (void)step;
    struct scalars *scalars = NEW(g->arena, struct scalars);
    struct node *one = constant(g, 1), *t = add(g, input(g, &updates_done_port), one);
    if (optimizer->step_offset)
        t = subtract(g, t, constant(g, optimizer->step_offset));
    scalars->take = named(g, "new_share", power(g, divide(g, one, t), optimizer->decay_rate));
    scalars->keep = named(g, "old_share", subtract(g, one, scalars->take));
    return scalars;
}

/* The running mean of sums / count + epsilon1. */
static struct node *track(const struct update *u, const char *name, struct node *sums,
                          size_t count) {
    struct graph *g = u->g;
    const struct scalars *scalars = u->scalars;
    struct storage *state = add_state_of(g, u->weight, name, sums->shape);
    struct node *mean = scale(g, sums, 1 / (double)count);
    mean = multiply(g, add(g, mean, constant(g, u->optimizer->epsilon1)), scalars->take);
    mean = multiply_add(g, leaf(g, state), scalars->keep, mean);
    graph_store(g, state, mean);
    return named(g, name, mean);
}

/* The two factors stay apart, since their product could underflow. The rows' means and the columns'
 * have one mean, and it is taken from the columns, which every shard has whole. */
static struct node *factored_direction(const struct update *u) {
    struct graph *g = u->g;
    struct shape shape = u->value->shape;
    struct node *squares = multiply(g, u->gradient, u->gradient);
    struct node *along_rows = row_squares(g, u->gradient, u->gradient);
    struct node *by_column = track(u, "exp_avg_sq_col", sum_rows(g, squares), shape.rows);
    struct node *roots = square_root(g, by_column);
    struct node *column_factors = named(g, "column_factors", divide(g, constant(g, 1), roots));
    struct node *mean = scale(g, row_squares(g, roots, roots), 1 / (double)shape.cols);
    struct node *by_row = track(u, "exp_avg_sq_row", along_rows, shape.cols);
    struct node *root_of_mean = square_root(g, mean);
    struct node *row_factors =
        named(g, "row_factors", divide(g, root_of_mean, square_root(g, by_row)));
    return multiply(g, multiply(g, u->gradient, row_factors), column_factors);
}

static struct node *root_mean(struct graph *g, struct node *row_sums, struct shape shape) {
    return square_root(g, scale(g, sum_rows(g, row_sums), 1 / (double)(shape.rows * shape.cols)));
}

/* What the direction is multiplied by, beside the rate. */
static struct node *find_gain(const struct update *u, struct node *direction) {
    struct graph *g = u->g;
    const struct optimizer *optimizer = u->optimizer;
    struct shape shape = u->value->shape;
    struct node *squares = row_squares(g, direction, u->value), *one = constant(g, 1), *gain = one;
    if (optimizer->multiply_by_parameter_scale) {
        gain = root_mean(g, squares->results[0], shape);
        gain = maximum(g, gain, constant(g, optimizer->epsilon2));
        struct node *most = constant(g, optimizer->max_parameter_scale);
        gain = optimizer->max_parameter_scale ? where_less(g, most, gain, most, gain) : gain;
    }
    if (!optimizer->clipping_threshold)
        return gain;
    struct node *excess = scale(g, root_mean(g, squares, shape), 1 / optimizer->clipping_threshold);
    return divide(g, gain, maximum(g, excess, one));
}

static void update_one(const struct update *u) {
    struct graph *g = u->g;
    const struct optimizer *optimizer = u->optimizer;
    struct weight_spec spec = u->weight->spec;
    size_t shorter = spec.rows < spec.cols ? spec.rows : spec.cols;
    struct node *direction;
    if (optimizer->factored && !spec.is_vector &&
        (double)shorter >= optimizer->min_dim_size_to_factor) {
        direction = factored_direction(u);
    } else {
        struct node *square = track(u, "exp_avg_sq", multiply(g, u->gradient, u->gradient), 1);
        direction = divide(g, u->gradient, square_root(g, square));
    }
    named(g, "direction", direction);
    struct node *size =
        named(g, "step_size", multiply(g, scale(g, find_gain(u, direction), -1), u->step));
    struct node *change = multiply(g, direction, size);
    if (optimizer->beta_1)
        change = running_mean(u, "exp_avg", change, optimizer->beta_1);
    struct node *rate = optimizer->decay_ignores_rate ? constant(g, -1) : u->step;
    struct node *value = u->decay ? step_along(u, scale(g, u->value, u->decay), rate) : u->value;
    graph_store(g, &u->weight->value, subtract(g, value, change));
}

/* Queries, keys and values keep their own statistics, even where a file joins them. */
static void update_adafactor(const struct update *parts, size_t count) {
    for (size_t i = 0; i < count; i++)
        update_one(&parts[i]);
}

const struct update_rule adafactor_rule = {.begin = begin_adafactor,
                                           .update_tensor = update_adafactor};
