/* A model composed of layers: what must be known of it before its graph is built, and the walk that
 * builds it. */
#include "library/layers.h"
#include "support/config_limits.h"
#include "support/json_text.h"

#include <ctype.h>

enum { MOST_USES = 32 * MAX_LAYERS }; /* a transformer's layer is a dozen of these */

struct site inner_site(struct site outer, const struct object *layer, struct map *counts) {
    struct arena *arena = counts->arena;
    const char *kind = layer->configurable->name;
    struct text name = {.arena = arena};
    for (const char *c = kind; *c; c++)
        text_printf(&name, c > kind && isupper(*c) && islower(c[1]) ? "_%c" : "%c", tolower(*c));
    void **slot = map_slot(counts, kind);
    size_t *count = *slot = *slot ? *slot : NEW(arena, size_t);
    if (*count)
        text_printf(&name, "_%zu", *count);
    ++*count;
    return (struct site){
        outer.g, outer.experiment, layer, arena_printf(arena, "%s.%s", outer.path, name.data),
        arena_printf(arena, "%s%s%s", outer.scope, *outer.scope ? "." : "", name.data)};
}

struct node *apply_layer(struct site site, struct node *x) {
    struct graph *g = enter(site);
    const struct layer_hooks *hooks = HOOKS(layer, site.layer);
    if (x && hooks->needs_tokens && x->shape.count != GINC_TOKENS && !g->diag->errors)
        diag_error(g->diag, site.layer->span,
                   "%s needs a row for each token, but after pooling there is only %s",
                   site.layer->configurable->name, shape_text(g->arena, x->shape));
    /* What follows pooling may be new in a run that starts from another's weights. */
    g->role = x && x->shape.count == GINC_EXAMPLES ? ROLE_POOLER : ROLE_ENCODER;
    return x && g->diag->errors ? x : hooks->build(site, x);
}

static struct site whole_model(struct graph *g, const struct experiment *experiment) {
    return (struct site){g, experiment, experiment->model.composition, "encoder", ""};
}

struct node *encode_composed(struct graph *g, const struct experiment *experiment) {
    struct node *encoded = apply_layer(whole_model(g, experiment), NULL);
    g->role = ROLE_HEAD;
    return encoded;
}

struct survey {
    struct experiment *experiment;
    json_t *settings; /* of each layer, by its path */
    double uses;
    bool has_embedding, sees_ahead;
};

/* Dropout is left out, since another rate does not make another model. */
static json_t *describe_settings(const struct object *layer) {
    json_t *settings = json_object();
    for (const struct param *param = layer->configurable->params; param->name; param++) {
        const struct value *value = arg(layer, param->name);
        if (param->type & TYPE_LAYER || equal(param->name, "rate") ||
            equal(param->name, "dropout") || equal(param->name, "vocab_size"))
            continue;
        json_object_set_new(settings, param->name,
                            value->kind == VALUE_OBJECT   ? describe_settings(value->object)
                            : value->kind == VALUE_STRING ? json_string(value->text)
                            : value->kind == VALUE_NONE   ? json_null()
                            : value->kind == VALUE_BOOL   ? json_boolean(value->integer)
                            : param->type & TYPE_FLOAT    ? json_real(value_as_double(value))
                                                          : json_integer(value->integer));
    }
    return settings;
}

static bool note_embedding(struct survey *survey, struct site site) {
    struct experiment *experiment = survey->experiment;
    struct transformer *model = &experiment->model;
    if (survey->has_embedding)
        return diag_error(experiment->diag, site.layer->span,
                          "only the model's first layer can be an Embedding");
    survey->has_embedding = true;
    experiment->vocabulary_owner = (struct object *)site.layer;
    model->words = site.path;
    model->width = arg_size(site.layer, "hidden_size");
    model->width_span = arg_span(site.layer, "hidden_size");
    model->token_types = arg_size(site.layer, "num_token_types");
    model->ties_embeddings = arg_int(site.layer, "tie_output");
    return true;
}

static void note_mixing(struct survey *survey, const struct object *layer) {
    struct transformer *model = &survey->experiment->model;
    enum mixer_kind kind = HOOKS(layer, layer)->mixer;
    bool is_causal = kind == MIX_ATTENTION && arg_int(layer, "causal");
    survey->experiment->settings.pads_rows |= mixes_padding(kind);
    if (kind != MIX_NOTHING && !is_causal && !survey->sees_ahead) {
        survey->sees_ahead = true;
        model->sees_ahead = layer->span;
    }
    if (layer->configurable == &pooling) {
        model->pools = true;
        model->pooling = layer->span;
    }
}

/* The layer is used `times` times, but is looked at once. */
static bool survey_layer(struct survey *survey, struct site site, double times) {
    struct diag *diag = survey->experiment->diag;
    const struct object *layer = site.layer;
    const struct configurable *kind = layer->configurable;
    survey->uses += times + 1;
    times *= kind == &repeat ? arg_real(layer, "times") : 1;
    if (times > MAX_LAYERS || survey->uses > MOST_USES)
        return diag_error(diag, kind == &repeat ? arg_span(layer, "times") : layer->span,
                          "the model is past the limit of %d layers, or of %d parts in all",
                          MAX_LAYERS, MOST_USES);
    if (kind == &embedding && !note_embedding(survey, site))
        return false;
    if (!survey->has_embedding && kind != &serial)
        return diag_error(diag, layer->span, "a model starts with @Embedding(), not with %s",
                          kind->name);
    json_object_set_new(survey->settings, site.path, describe_settings(layer));
    note_mixing(survey, layer);
    if (!find_param(kind, "layers") || times == 0)
        return true;
    value_list layers = arg_items(diag->arena, layer, "layers");
    struct map counts = {.arena = diag->arena};
    for (size_t i = 0; i < layers.count; i++)
        if (!survey_layer(survey, inner_site(site, layers.items[i]->object, &counts), times))
            return false;
    return true;
}

bool prepare_composed(struct experiment *experiment, struct object *model) {
    struct transformer *settled = &experiment->model;
    *settled =
        (struct transformer){&composed_architecture, .init_stddev = 0.02, .composition = model};
    struct survey survey = {experiment, json_object()};
    bool ok = survey_layer(&survey, whole_model(NULL, experiment), 1) &&
              (survey.has_embedding ||
               diag_error(experiment->diag, arg_span(model, "layers"),
                          "a model starts with @Embedding(), but this one is empty"));
    settled->is_causal = !survey.sees_ahead;
    settled->config =
        json_to_text(experiment->arena,
                     json_pack("{ss so}", "model_type", composed_architecture.model_type, "layers",
                               survey.settings),
                     JSON_READABLE);
    experiment->settings.exports_config = true;
    return ok;
}
