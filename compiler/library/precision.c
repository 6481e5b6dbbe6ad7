/* train.dtype and train.loss_scale. */
#include "library/library.h"

#include <strings.h>

static enum ginc_dtype settle_dtype(struct experiment *experiment, struct object *root) {
    static const struct {
        const char *name, *short_name;
        enum ginc_dtype dtype;
    } types[] = {{"float32", "fp32", GINC_F32},
                 {"tf32", "tf32", GINC_F32},
                 {"bfloat16", "bf16", GINC_BF16},
                 {"float16", "fp16", GINC_F16}};

    const char *name = arg_string(root, "dtype");
    size_t i = 0;
    while (!equal(name, types[i].name) && !equal(name, types[i].short_name))
        i++;
    if (!equal(name, types[i].name)) /* a run must know it under either name */
        infer_arg(root, "dtype", value_string(experiment->arena, types[i].name, root->span));
    return types[i].dtype;
}

bool prepare_precision(struct experiment *experiment, struct object *root) {
    experiment->dtype = settle_dtype(experiment, root);
    experiment->settings.uses_tf32 = equal(arg_string(root, "dtype"), "tf32");
    const struct value *scale = arg(root, "loss_scale");
    if (scale->kind == VALUE_STRING && strcasecmp(scale->text, "dynamic") != 0)
        return diag_error(experiment->diag, arg_span(root, "loss_scale"),
                          "train.loss_scale must be a number, 'dynamic' or None");
    experiment->settings.scales_dynamically =
        scale->kind == VALUE_STRING || (scale->kind == VALUE_NONE && experiment->dtype == GINC_F16);
    if (experiment->settings.scales_dynamically)
        infer_arg(root, "loss_scale", value_string(experiment->arena, "dynamic", root->span));
    else
        experiment->loss_scale = arg_real(root, "loss_scale");
    return true;
}
