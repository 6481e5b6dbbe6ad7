/* mixers.h: the layers through which tokens meet without attention, and the tables of positions.
 * A mixer takes every example to be padded to `length`. */
#pragma once

#include "graph/graph.h"

enum mixer_kind {
    MIX_NOTHING,
    MIX_FOURIER,
    MIX_FRACTIONAL,
    MIX_LINEAR,
    MIX_RANDOM,
    MIX_ATTENTION,
    MIXER_KINDS
};
/* As config.json has them. */
extern const char *const mixer_names[MIXER_KINDS];

struct mixer {
    enum mixer_kind kind;
    size_t length;
    double order;
    bool learns_order;
};

bool mixes_padding(enum mixer_kind kind);
/* For any kind but attention. A layer's weights go under `path`. Layers with one `shared_path` have
 * one fractional order. */
struct node *mix_tokens(struct graph *g, struct mixer mixer, const char *path,
                        const char *shared_path, struct node *x);

/* Each has a row for each position. The first has sines and cosines by turns; the second is for
 * `rotate`. */
struct node *sinusoids(struct graph *g, size_t length, size_t width, double base);
struct node *rotary_angles(struct graph *g, size_t length, size_t head_size, double base);
