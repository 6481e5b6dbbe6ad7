/* train.init_checkpoint: which file it means, and which weight takes which of its tensors. */
#include "library/library.h"
#include "storage/checkpoints.h"
#include "storage/safetensors.h"
#include "support/hashes.h"

#include <stdlib.h>
#include <string.h>

static const char weights_name[] = "model.safetensors";

const struct configurable warm_start = {
    .name = "WarmStart",
    .type = TYPE_WARM_START,
    .doc = "First weights from another run. The optimizer and the step count start afresh.",
    .params =
        (const struct param[]){
            {"path", TYPE_STRING, NULL,
             .doc = "A checkpoint or an export. A run's folder stands for its export, or else its "
                    "newest checkpoint."},
            {"include", TYPE_STRING | TYPE_OR_LIST | TYPE_NONE, "None",
             .doc = "Regular expressions. Only a weight with a match in its name is loaded. None "
                    "is all."},
            {"assignment_map", TYPE_STRING | TYPE_OR_DICT | TYPE_NONE, "None",
             .doc = "A dict from the starts of the checkpoint's names to those of the model's. A "
                    "slash is read as a dot."},
            {0},
        },
};

/* Returns the model's place inside `folder`, or null. */
static const char *find_model(struct arena *arena, const char *folder, struct error *error) {
    bool has_checkpoint;
    size_t step;
    if (path_exists(folder, "checkpoint.json") || path_exists(folder, "SHA256SUMS")) {
        enum soundness soundness = verify_checkpoint(folder, error);
        if (soundness == DAMAGED)
            fail(error, "the checkpoint '%s' is damaged: %s", folder, error->text);
        return soundness == SOUND ? "" : NULL;
    }
    if (path_exists(folder, weights_name))
        return "";
    if (path_exists(folder, "export/model.safetensors"))
        return "/export";
    if (!find_sound_checkpoint(folder, &has_checkpoint, &step, error))
        return NULL;
    if (!has_checkpoint)
        fail(error, "'%s' is not a checkpoint, an export, or a run that has one", folder);
    return has_checkpoint ? arena_printf(arena, "/checkpoints/step-%zu", step) : NULL;
}

bool prepare_warm_start(struct experiment *experiment) {
    struct arena *arena = experiment->arena;
    const struct value *given = arg(experiment->train, "init_checkpoint");
    if (given->kind == VALUE_NONE)
        return true;
    struct object *owner = given->kind == VALUE_OBJECT ? given->object : experiment->train;
    const char *key = given->kind == VALUE_OBJECT ? "path" : "init_checkpoint";
    struct span span = arg_span(owner, key);
    char *path = arena_printf(arena, "%s", arg_string(owner, key));
    while (strlen(path) > 1 && ends_with(path, "/"))
        path[strlen(path) - 1] = '\0';
    char *joined =
        join_path(path_exists(experiment->data_dir, path) ? experiment->data_dir : NULL, path);
    const char *folder = arena_printf(arena, "%s", joined);
    free(joined);

    struct error error;
    struct digest hash;
    const char *place = find_model(arena, folder, &error);
    if (!place ||
        !sha256_of_file(arena_printf(arena, "%s%s/%s", folder, place, weights_name), &hash, &error))
        return diag_error(experiment->diag, span, "%s", error.text);
    struct ginc_file file = {weights_name, arena_printf(arena, "%s", hash.text)};
    experiment->warm_folder = arena_printf(arena, "%s%s", folder, place);
    experiment->warm_start =
        (struct ginc_pretrained){arena_printf(arena, "%s%s", path, place),
                                 .files = arena_copy(arena, &file, sizeof file), 1};
    infer_arg(owner, key, value_string(arena, experiment->warm_start.path, span));
    return true;
}

struct renaming {
    const char *from, *to;
    struct span span;
    bool is_used;
};

struct matcher {
    const struct experiment *experiment;
    struct span span;
    struct safetensors file;
    struct map names; /* the file's, by their dotted forms */
    LIST(struct renaming) renamings;
    bool keeps_head;
};

static const char *dotted(struct arena *arena, const char *name) {
    char *copy = arena_printf(arena, "%s", name + (*name == '/'));
    for (char *slash; (slash = strchr(copy, '/'));)
        *slash = '.';
    return copy;
}

/* Either name may have the architecture's prefix or not. The longest renaming that fits wins. */
static const char *find_tensor(struct matcher *matcher, const char *name) {
    struct arena *arena = matcher->experiment->arena;
    const char *prefix = matcher->experiment->model.architecture->prefix;
    const char *spellings[] = {name, name + (starts_with(name, prefix) ? strlen(prefix) : 0)};
    struct renaming *best = NULL;
    const char *rest = NULL;
    for (size_t i = 0; i < 2 * matcher->renamings.count; i++) {
        struct renaming *renaming = &matcher->renamings.items[i / 2];
        const char *spelling = spellings[i % 2];
        if (starts_with(spelling, renaming->to) &&
            (!best || spelling + strlen(renaming->to) > rest) && (*renaming->to || i % 2 == 0)) {
            best = renaming;
            rest = spelling + strlen(renaming->to);
        }
    }
    if (best) {
        best->is_used = true;
        spellings[0] = arena_printf(arena, "%s%s", best->from, rest);
        spellings[1] = arena_printf(arena, "%s%s", prefix, spellings[0]);
    }
    const char *found = map_get(&matcher->names, spellings[0]);
    return found ? found : map_get(&matcher->names, spellings[1]);
}

static bool match_weight(struct matcher *matcher, struct weight *weight) {
    const struct experiment *experiment = matcher->experiment;
    struct weight_spec spec = weight->spec;
    struct named_tensor tensor = {find_tensor(matcher, stored_name(weight)), spec.rows, spec.cols,
                                  spec.is_vector, .parts = spec.parts};
    struct error error;
    bool is_needed = weight->role == ROLE_ENCODER;
    if (weight->role == ROLE_TABLE)
        return true;
    if (!tensor.name)
        return !is_needed || diag_error_hint(experiment->diag, matcher->span,
                                             "WarmStart.assignment_map renames tensors, and "
                                             "WarmStart.include leaves some fresh",
                                             "'%s' has no tensor for '%s'",
                                             experiment->warm_start.path, stored_name(weight));
    if (!safetensors_check(&matcher->file, &tensor, &error))
        return weight->role == ROLE_HEAD ||
               diag_error(experiment->diag, matcher->span, "%s", error.text);
    if (weight->role != ROLE_HEAD || matcher->keeps_head)
        weight->warm_start_name = tensor.name;
    return true;
}

/* Compares the keys that both objects have. */
static void warn_of_changes(const struct matcher *matcher, const char *path, json_t *own,
                            const json_t *theirs) {
    const struct experiment *experiment = matcher->experiment;
    const char *key;
    json_t *value;
    json_object_foreach(own, key, value) {
        json_t *other = json_object_get(theirs, key);
        if (json_is_object(value) && json_is_object(other))
            warn_of_changes(matcher, arena_printf(experiment->arena, "%s%s.", path, key), value,
                            other);
        else if (other && !json_equal(value, other))
            diag_warning(
                experiment->diag, matcher->span, NULL,
                "'%s' was trained with another %s%s, so its weights may not suit this model",
                experiment->warm_start.path, path, key);
    }
}

/* What changes the function of a mixing or composed model, but none of its shapes. */
static json_t *hidden_settings(const json_t *config) {
    static const char *const keys[] = {"mixing", "fractional_order", "padded_length"};
    json_t *settings = json_pack("{ss}", "mixing", mixer_names[MIX_FOURIER]);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (json_object_get(config, keys[i]))
            json_object_set(settings, keys[i], json_object_get(config, keys[i]));
    json_object_update(settings, json_object_get(config, "layers"));
    return settings;
}

/* Equal shapes can hide another number of heads, or other labels. */
static bool compare_configs(struct matcher *matcher) {
    const struct experiment *experiment = matcher->experiment;
    struct error ignored;
    json_t *theirs = read_json_file(experiment->warm_folder, "config.json", &ignored);
    json_t *own = json_loads(describe_model(experiment, false), 0, NULL);
    const json_t *labels = json_object_get(own, "id2label");
    matcher->keeps_head = !labels || json_equal(labels, json_object_get(theirs, "id2label"));
    const char *key = experiment->model.architecture->keys.heads;
    json_int_t heads = key ? json_integer_value(json_object_get(theirs, key)) : 0;
    json_t *settings[] = {hidden_settings(own), hidden_settings(theirs)};
    if (theirs)
        warn_of_changes(matcher, "", settings[0], settings[1]);
    heads = key && json_object_get(own, key) ? heads : 0;
    json_decref(settings[0]);
    json_decref(settings[1]);
    json_decref(theirs);
    json_decref(own);
    return !heads || (size_t)heads == experiment->model.heads ||
           diag_error(experiment->diag, matcher->span,
                      "'%s' has %lld attention heads, but this model has %zu",
                      experiment->warm_start.path, heads, experiment->model.heads);
}

static bool read_renamings(struct matcher *matcher, const struct object *options) {
    struct arena *arena = matcher->experiment->arena;
    const struct value *map = arg(options, "assignment_map");
    if (map->kind == VALUE_STRING)
        return diag_error_hint(matcher->experiment->diag, arg_span(options, "assignment_map"),
                               "write {'old/': 'new/'}", "WarmStart.assignment_map must be a dict");
    for (size_t i = 0; map->kind == VALUE_DICT && i < map->count; i += 2) {
        struct renaming renaming = {dotted(arena, map->items[i]->text),
                                    dotted(arena, map->items[i + 1]->text),
                                    map->items[i + 1]->span};
        PUSH(arena, matcher->renamings, renaming);
    }
    return true;
}

/* Tells the user what is loaded, what is fresh, and what is left behind. */
static bool report(const struct matcher *matcher, const struct weights *weights) {
    const struct experiment *experiment = matcher->experiment;
    struct diag *diag = experiment->diag;
    for (size_t i = 0; i < matcher->renamings.count; i++)
        if (!matcher->renamings.items[i].is_used)
            return diag_error(diag, matcher->renamings.items[i].span,
                              "no weight that is to be loaded starts with '%s'",
                              matcher->renamings.items[i].to);
    struct map used = {.arena = diag->arena};
    struct text fresh = {.arena = diag->arena}, unused = fresh;
    for (size_t i = 0; i < weights->list.count; i++) {
        struct weight *weight = weights->list.items[i];
        if (weight->warm_start_name)
            *map_slot(&used, weight->warm_start_name) = weight;
        else if (!experiment->pretrained && weight->role != ROLE_TABLE)
            text_printf(&fresh, "%s%s", fresh.length ? ", " : "; fresh: ", weight->spec.name);
    }
    const char *name;
    json_t *entry;
    json_object_foreach(matcher->file.header, name, entry) {
        if (!map_get(&used, name) && ends_with(name, ".lora_B"))
            return diag_error_hint(
                diag, matcher->span, "start from that run's export, which has them merged in",
                "'%s' has LoRA adapters that this model would drop", experiment->warm_start.path);
        if (!map_get(&used, name) && !starts_with(name, "hermite_basis."))
            text_printf(&unused, "%s%s", unused.length ? ", " : "; not used: ", name);
    }
    diag_note(diag, (struct span){0}, "%zu tensors come from '%s'%s%s", used.count,
              experiment->warm_start.path, text_string(&fresh), text_string(&unused));
    return true;
}

bool match_warm_weights(const struct experiment *experiment, struct weights *weights) {
    if (!experiment->warm_folder)
        return true;
    struct arena *arena = experiment->arena;
    const struct value *given = arg(experiment->train, "init_checkpoint");
    const struct object *options = given->kind == VALUE_OBJECT ? given->object : NULL;
    struct matcher matcher = {experiment,
                              options ? arg_span(options, "path")
                                      : arg_span(experiment->train, "init_checkpoint"),
                              .names = {.arena = arena}};
    struct error error;
    if (!safetensors_open(&matcher.file, experiment->warm_folder, weights_name, &error))
        return diag_error(experiment->diag, matcher.span, "%s", error.text);
    const char *name;
    json_t *entry;
    json_object_foreach(matcher.file.header, name, entry) {
        *map_slot(&matcher.names, dotted(arena, name)) = arena_printf(arena, "%s", name);
    }
    bool takes_all = !options || arg_is_none(options, "include");
    bool *is_included = NEW_ARRAY(arena, bool, weights->list.count);
    bool ok =
        compare_configs(&matcher) && (!options || read_renamings(&matcher, options)) &&
        (takes_all || match_weight_names(experiment->diag, arg_items(arena, options, "include"),
                                         weights, is_included));
    for (size_t i = 0; ok && i < weights->list.count; i++)
        ok = !(takes_all || is_included[i]) || match_weight(&matcher, weights->list.items[i]);
    ok = ok && report(&matcher, weights);
    safetensors_close(&matcher.file);
    return ok;
}
