/* From token ids to vectors, and from tokens to one row for each example. */
#include "nn/layer.h"

struct node *build_embedding(struct context context, const struct layer *layer, struct node *x) {
    struct graph *g = context.g;
    const struct embedding_spec *spec = &layer->embedding;
    struct context table = within(context, spec->words);
    table.path = spec->words_path ? spec->words_path : table.path;
    table.init_stddev = spec->init_stddev ? spec->init_stddev : table.init_stddev;
    struct node *words = matrix_weight(table, context.vocabulary, spec->width);
    x = named(g, "words", gather(g, words, input(g, &context.stream->ids)));
    if (spec->freezes_padding) {
        struct node *held = stop_gradient(g, x), *mask = input(g, &context.stream->mask);
        x = where_less(g, constant(g, 0), mask, x, held);
    }
    x = spec->scale ? scale(g, x, spec->scale) : x;
    if (!spec->type_count)
        return x;
    struct node *types = matrix_weight(within(context, spec->types), spec->type_count, spec->width);
    if (spec->type_count >
        1) /* with one, a tokenizer's second type must not reach past the table */
        types = named(g, "types", gather(g, types, input(g, &context.stream->types)));
    return named(g, "typed_words", add(g, x, types));
}

static struct node *sum_by_example(struct graph *g, struct node *x) {
    const struct stream *stream = stream_of(x);
    return scatter(g, x, input(g, &stream->examples),
                   ragged_shape(stream->firsts.dim, x->shape.cols));
}

struct node *build_pooling(struct context context, const struct layer *layer, struct node *x) {
    struct graph *g = context.g;
    const struct stream *stream = stream_of(x);
    if (layer->pooling != POOL_MEAN)
        return gather(g, x,
                      input(g, layer->pooling == POOL_FIRST ? &stream->firsts : &stream->lasts));
    struct node *mask = input(g, &stream->mask),
                *lengths = named(g, "lengths", sum_by_example(g, mask));
    x = sum_by_example(g, context.pads_rows ? multiply(g, x, mask) : x);
    return named(g, "mean", divide(g, x, lengths));
}
