/* samples.h: small random graphs that, between them and their gradients, use every op. */
#pragma once

#include "graph/weights.h"
#include "ops/ops.h"
#include "reference.h"

enum { LONGEST_EXAMPLE = 150 };

struct sample {
    struct world world;
    struct diag diag;
    uint64_t seed;
    size_t largest;   /* of any dimension */
    size_t head_size; /* of attention; 0 for any */
    struct node *y;   /* the result */
    struct node *dy;  /* a random gradient for it */
};

extern const size_t sample_count;

/* With no graph yet, but with a random batch of `examples` examples as its inputs. */
struct sample *sample_begin(struct arena *arena, uint64_t seed, size_t largest, size_t examples);
struct sample *sample_create(struct arena *arena, size_t index, uint64_t seed, size_t largest,
                             size_t examples);
/* Null unless sample number `index` is of attention. */
struct sample *attention_sample(struct arena *arena, size_t index, uint64_t seed, size_t largest,
                                size_t examples, size_t head_columns);
/* A weight with values in [low, high). They are exact in float32. */
struct node *random_leaf(struct sample *sample, struct shape shape, double low, double high);
struct node *random_key(struct sample *sample);
/* The name that the op's kernel has in profiles and errors. */
const char *kernel_name(const struct op *op);
