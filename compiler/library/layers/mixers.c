/* The layers through which tokens meet without attention. */
#include "library/layers/layers.h"

struct mixer_spec read_mixer(const struct object *layer) {
    struct mixer_spec mixer = {layer ? HOOKS(layer, layer)->mixer : MIX_NOTHING};
    if (mixer.kind == MIX_FRACTIONAL) {
        mixer.order = arg_real(layer, "order");
        mixer.learns_order = arg_int(layer, "trainable");
    }
    return mixer;
}

static bool lower_mixer(struct site site, struct layer *layer) {
    *layer = (struct layer){build_mixer, .mixer = read_mixer(site.layer)};
    return true;
}

#define MIXER(kind)                                                                                \
    .type = TYPE_LAYER | TYPE_MIXER, .hooks = &(const struct layer_hooks) {                        \
        .lower = lower_mixer, .needs_tokens = true, .mixer = (kind)                                \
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
