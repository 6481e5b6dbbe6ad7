/* train.dtype and train.loss_scale. The scale is graph code, so it never leaves the device. */
#include "library/library.h"

#include <strings.h>

enum { FIRST_SCALE = 1 << 15, STEPS_TO_DOUBLE = 2000 };

static enum ginc_dtype settle_dtype(struct experiment *experiment) {
    static const struct {
        const char *name, *short_name;
        enum ginc_dtype dtype;
    } types[] = {{"float32", "fp32", GINC_F32},
                 {"bfloat16", "bf16", GINC_BF16},
                 {"float16", "fp16", GINC_F16}};
    struct object *root = experiment->train;
    const char *name = arg_string(root, "dtype");
    size_t i = 0;
    while (!equal(name, types[i].name) && !equal(name, types[i].short_name))
        i++;
    if (!equal(name, types[i].name)) /* a run must know it under either name */
        infer_arg(root, "dtype", value_string(experiment->arena, types[i].name, root->span));
    return types[i].dtype;
}

bool prepare_precision(struct experiment *experiment) {
    struct object *root = experiment->train;
    experiment->dtype = settle_dtype(experiment);
    const struct value *scale = arg(root, "loss_scale");
    if (scale->kind == VALUE_STRING && strcasecmp(scale->text, "dynamic") != 0)
        return diag_error(experiment->diag, arg_span(root, "loss_scale"),
                          "train.loss_scale must be a number, 'dynamic' or None");
    experiment->settings.scales_dynamically =
        scale->kind == VALUE_STRING || (scale->kind == VALUE_NONE && experiment->dtype == GINC_F16);
    if (experiment->settings.scales_dynamically)
        infer_arg(root, "loss_scale", value_string(experiment->arena, "dynamic", root->span));
    return true;
}

struct node *loss_scale(struct graph *g, const struct experiment *experiment) {
    if (!experiment->settings.scales_dynamically) {
        double scale = arg_real(experiment->train, "loss_scale");
        return scale ? named(g, "loss_scale", copy(g, constant(g, scale), (struct shape){0}))
                     : NULL;
    }
    struct node *stored = leaf(g, add_shared_state(g, "loss_scale")), *one = constant(g, 1);
    struct node *first = constant(g, FIRST_SCALE); /* state starts at zero */
    return named(g, "current_scale", where_less(g, stored, one, first, stored));
}

void adjust_loss_scale(struct graph *g, struct node *current, struct node *norm) {
    const double largest_scale = 0x1p100;
    struct storage *streak = add_shared_state(g, "loss_scale.finite_steps");
    struct node *zero = constant(g, 0), *one = constant(g, 1), *due = constant(g, STEPS_TO_DOUBLE);
    struct node *largest = constant(g, largest_scale);
    struct node *steps = add(g, leaf(g, streak), one), *doubled = scale(g, current, 2);
    doubled = where_less(g, current, largest, doubled, current);
    struct node *grown = where_less(g, steps, due, current, doubled);
    struct node *halved = maximum(g, scale(g, current, 0.5), one);
    graph_store(g, streak, where_finite(g, norm, where_less(g, steps, due, steps, zero), zero));
    graph_store(g, add_shared_state(g, "loss_scale"), where_finite(g, norm, grown, halved));
}
