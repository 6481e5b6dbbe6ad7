/* FNet, and the mixers, which are layers too. */
#include "library/layers.h"
#include "support/config_limits.h"

struct mixer read_mixer(const struct object *layer) {
    struct mixer mixer = {layer ? HOOKS(layer, layer)->mixer : MIX_NOTHING};
    if (mixer.kind == MIX_FRACTIONAL) {
        mixer.order = arg_real(layer, "order");
        mixer.learns_order = arg_int(layer, "trainable");
    }
    return mixer;
}

static struct node *build_mixer(struct site site, struct node *x) {
    struct mixer mixer = read_mixer(site.layer);
    mixer.length = site.experiment->settings.max_length;
    return mix_tokens(site.g, mixer, site.path, site.path, x);
}

#define MIXER(kind)                                                                                \
    .type = TYPE_LAYER | TYPE_MIXER, .hooks = &(const struct layer_hooks) {                        \
        .build = build_mixer, .needs_tokens = true, .mixer = (kind)                                \
    }

const struct configurable fourier_layer = {
    .name = "Fourier",
    MIXER(MIX_FOURIER),
    .doc = "The real part of the Fourier transform over both positions and width, unnormalised. "
           "Like the next three, it pads every row to `train.max_length`.",
    .params = NO_PARAMS,
};

const struct configurable fractional_fourier = {
    .name = "FractionalFourier",
    MIXER(MIX_FRACTIONAL),
    .doc = "The real part of the discrete fractional Fourier transform over both positions and "
           "width, as in FrFNet.",
    .params =
        (const struct param[]){
            {"order", TYPE_FLOAT, "1.0", "[-4, 4]",
             .doc = "1 is `Fourier`, and 0 mixes nothing. The period is 4."},
            {"trainable", TYPE_BOOL, "False",
             .doc = "Learn the order, from that value. An FNet's layers share one. The gradient is "
                    "zero at 0 and 2."},
            {0},
        },
};

const struct configurable linear_mixing = {
    .name = "LinearMixing",
    .other_name = "linear",
    MIXER(MIX_LINEAR),
    .doc = "One learned matrix over positions, and one over the width.",
    .params = NO_PARAMS,
};

const struct configurable random_mixing = {
    .name = "RandomMixing",
    .other_name = "random",
    MIXER(MIX_RANDOM),
    .doc = "`LinearMixing` with matrices that stay as they were drawn. They are saved with the "
           "weights.",
    .params = NO_PARAMS,
};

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
    struct mixer mixer = read_mixer(layer);
    size_t layers = arg_size(model, "num_layers"),
           attending = arg_size(model, "num_attention_layers");
    if (attending > layers)
        return diag_error(experiment->diag, arg_span(model, "num_attention_layers"),
                          "FNet.num_attention_layers is more than its %zu layers", layers);
    if (mixer.kind == MIX_FOURIER && !attending)
        return prepare_fresh(experiment, model, "fnet", json_object());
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
    return prepare_fresh(experiment, model, VARIED_FNET, config);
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
