/* Which weights train: Pretrained.trainable, train.freeze and LoRA. */
#include "library/library.h"

const struct configurable lora = {
    .name = "LoRA",
    .type = TYPE_ADAPTER,
    .doc = "Freezes a pretrained encoder, and trains a low-rank change to some of its matrices. "
           "The export has the change merged in.",
    .params =
        (const struct param[]){
            {"rank", TYPE_INT, "8", "[1, 4096]", .doc = "The rank of each change."},
            {"alpha", TYPE_FLOAT, "8", "(0, 1e6]",
             .doc = "The change is scaled by `alpha / rank`."},
            {"targets", TYPE_STRING | TYPE_OR_LIST | TYPE_NONE, "None",
             .doc = "Dense modules, by the ends of their paths, as in PEFT. None is the queries "
                    "and values, or GPT-2's `c_attn`."},
            {"dropout", TYPE_FLOAT, "0.0", "[0, 0.999]", .doc = "On the change's input."},
            {0},
        },
};

bool prepare_adapter(struct experiment *experiment) {
    struct arena *arena = experiment->arena;
    struct object *object = arg_object(experiment->train, "adapter");
    if (!object)
        return true;
    if (!experiment->pretrained && !experiment->warm_start.path)
        return diag_error(experiment->diag, arg_span(experiment->train, "adapter"),
                          "LoRA adapts a pretrained model, but this one has fresh weights");
    if (arg_is_none(object, "targets")) {
        const char *const *usual = experiment->model.architecture->default_adapter_targets;
        value_list names = {0};
        for (size_t i = 0; i < 2 && usual[i]; i++)
            PUSH(arena, names, value_string(arena, usual[i], object->span));
        infer_arg(object, "targets",
                  value_container(arena, VALUE_LIST, names.items, names.count, object->span));
    }
    struct adapter *adapter = experiment->model.adapter = NEW(arena, struct adapter);
    *adapter = (struct adapter){arg_size(object, "rank"),
                                arg_real(object, "alpha") / arg_real(object, "rank"),
                                arg_real(object, "dropout")};
    value_list targets = arg_items(arena, object, "targets");
    for (size_t i = 0; i < targets.count; i++)
        PUSH(arena, adapter->targets,
             (struct adapter_target){targets.items[i]->text, targets.items[i]->span});
    experiment->freezes_encoder = true;
    return targets.count ||
           diag_error(experiment->diag, arg_span(object, "targets"), "LoRA.targets is empty");
}

bool freeze_weights(const struct experiment *experiment, struct weights *weights) {
    struct diag *diag = experiment->diag;
    const struct adapter *adapter = experiment->model.adapter;
    for (size_t i = 0; adapter && i < adapter->targets.count; i++)
        if (!adapter->targets.items[i].is_matched)
            diag_error_hint(diag, adapter->targets.items[i].span,
                            arena_printf(diag->arena, "the paths end like '%s' and '%s'",
                                         experiment->model.architecture->names.qkv[0],
                                         experiment->model.architecture->names.down),
                            "no dense module of the encoder is named '%s'",
                            adapter->targets.items[i].name);
    value_list patterns = arg_items(diag->arena, experiment->train, "freeze");
    bool *is_listed = NEW_ARRAY(diag->arena, bool, weights->list.count);
    match_weight_names(diag, patterns, weights, is_listed);
    bool is_any_trained = false;
    for (size_t i = 0; i < weights->list.count; i++) {
        struct weight *weight = weights->list.items[i];
        weight->value.is_frozen |=
            is_listed[i] ||
            (experiment->freezes_encoder && (weight->pretrained_name || weight->warm_start_name) &&
             weight->role < ROLE_HEAD);
        is_any_trained |= !weight->value.is_frozen;
    }
    if (!is_any_trained && experiment->train_data.settings.path)
        diag_error(diag, arg_span(experiment->train, patterns.count ? "freeze" : "model"),
                   "every weight is frozen, so there is nothing to train");
    return diag->errors == 0;
}
