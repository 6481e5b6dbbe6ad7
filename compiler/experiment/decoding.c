/* The graphs with which a model makes text. They are its own layers, with a cache. */
#include "experiment/experiment.h"

#include <math.h>

/* As many texts as one microbatch of an evaluation has, with all their beams. */
static struct batch_size largest_decoding(const struct experiment *experiment) {
    const struct ginc_settings *settings = &experiment->settings;
    double texts = ceil((double)settings->eval_batch_size / (double)settings->num_microbatches);
    return (struct batch_size){.examples = texts * fmax((double)experiment->task.num_beams, 1),
                               .microbatches = 1,
                               .length = (double)settings->max_length,
                               .target_length = (double)settings->max_target_length};
}

static struct context caching_context(const struct experiment *experiment, struct weights *weights,
                                      enum caching caching) {
    struct batch_size largest = largest_decoding(experiment);
    struct context context =
        model_context(experiment, graph_create(experiment->diag, weights, false));
    context.own_cache_rows = (size_t)own_keys.rows.dim->rows(&largest);
    context.encoder_cache_rows = (size_t)encoder_keys.rows.dim->rows(&largest);
    context.caching = caching;
    return context;
}

/* All that stays of the decoder is what its cross-attention stores. */
static struct graph *build_encode(const struct experiment *experiment, struct weights *weights) {
    struct context context = caching_context(experiment, weights, CACHE_ENCODER);
    context.encoded = apply_layer(context, &experiment->model.encoder, NULL);
    apply_layer(decoder_context(context, experiment, &target_stream), &experiment->model.decoder,
                NULL);
    return context.g;
}

static struct graph *build_decode(const struct experiment *experiment, struct weights *weights) {
    const struct model *model = &experiment->model;
    struct context context = caching_context(experiment, weights, USE_CACHE);
    context.stream = &new_token_stream;
    if (model->decoder.build)
        context = decoder_context(context, experiment, &new_token_stream);
    struct node *decoded =
        apply_layer(context, model->decoder.build ? &model->decoder : &model->encoder, NULL);
    context.g->role = ROLE_HEAD;
    context.g->span = experiment->head.span;
    experiment->head.kind->predict_next(context, experiment, decoded);
    return context.g;
}

void add_decoding_graphs(const struct experiment *experiment, struct weights *weights,
                         entry_graphs *graphs) {
    struct batch_size largest = largest_decoding(experiment);
    struct entry_graph entry = {.largest = arena_copy(experiment->arena, &largest, sizeof largest),
                                .decodes = true};
    if (experiment->model.decoder.build) {
        entry.name = "encode";
        entry.doc = "The encoder, and the keys and values that decoding reads of it";
        entry.graph = build_encode(experiment, weights);
        PUSH(experiment->arena, *graphs, entry);
    }
    entry.name = "decode";
    entry.doc = "Each text's new tokens, which join the cache, and the logits of its next";
    entry.graph = build_decode(experiment, weights);
    PUSH(experiment->arena, *graphs, entry);
}
