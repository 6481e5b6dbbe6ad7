/* FNet. */
#include "library/layers/layers.h"
#include "support/config_limits.h"

/* Every layout has exactly `count` layers. */
static json_t *list_attention_layers(const char *layout, size_t count, size_t layers) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        size_t layer = equal(layout, "bottom")   ? i
                       : equal(layout, "top")    ? layers - count + i
                       : equal(layout, "middle") ? (layers - count + 1) / 2 + i
                                                 : i * layers / count;
        json_array_append_new(list, json_integer((json_int_t)layer));
    }
    return list;
}

static bool check_attention(struct diag *diag, const struct object *attention) {
    for (const struct param *param = attention->configurable->params; param->name; param++)
        if (arg_is_bound(attention, param->name))
            return diag_error_hint(
                diag, arg_span(attention, param->name),
                "set FNet.num_heads and FNet.dropout, or compose the model from layers",
                "FNet's attention does not take Attention.%s", param->name);
    return true;
}

static bool prepare_fnet(struct experiment *experiment, struct object *model) {
    const struct object *layer = arg_object(model, "mixing");
    struct mixer_spec mixer = read_mixer(layer);
    size_t layers = arg_size(model, "num_layers"),
           attending = arg_size(model, "num_attention_layers");
    if (attending > layers)
        return diag_error(experiment->diag, arg_span(model, "num_attention_layers"),
                          "FNet.num_attention_layers is more than its %zu layers", layers);
    if (mixer.kind == MIX_FOURIER && !attending)
        return prepare_fresh(experiment, model, &fnet_family, json_object());
    if (mixer.kind == MIX_ATTENTION && !check_attention(experiment->diag, layer))
        return false;
    if (mixer.kind == MIX_ATTENTION || attending == layers) {
        mixer.kind = MIX_ATTENTION;
        attending = layers <= MAX_LAYERS ? layers : 0;
    }
    json_t *config =
        json_pack("{ss so sf}", "mixing", mixer_names[mixer.kind], "attention_layers",
                  list_attention_layers(arg_string(model, "attention_layout"), attending, layers),
                  "attention_probs_dropout_prob", 0.1);
    if (mixer.kind == MIX_FRACTIONAL)
        json_object_update_new(config, json_pack("{sf sb}", "fractional_order", mixer.order,
                                                 "learns_order", mixer.learns_order));
    return prepare_fresh(experiment, model, &varied_fnet_family, config);
}

const struct configurable fnet = {
    .name = "FNet",
    .type = TYPE_MODEL,
    .hooks = &(const struct model_hooks){prepare_fnet},
    .doc = "An encoder that mixes tokens by a Fourier transform in place of attention, with fresh "
           "weights. The defaults are FNet-Base's.",
    .params =
        (const struct param[]){
            SIZE_PARAMS,
            {"mixing", TYPE_MIXER | TYPE_NONE, "@Fourier()",
             .doc = "How tokens meet. With None they never do."},
            {"num_attention_layers", TYPE_INT, "0", "[0, 4096]",
             .doc = "Layers that use attention instead."},
            {"attention_layout", TYPE_STRING, "'top'", "top|bottom|middle|mixed",
             .doc = "Which those are. `mixed` spreads them evenly, from the first."},
            {0},
        },
};
