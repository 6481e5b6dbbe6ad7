/* train.adapter. */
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

bool prepare_adapter(struct experiment *experiment, const struct object *root) {
    struct arena *arena = experiment->arena;
    struct object *object = arg_object(root, "adapter");
    if (!object)
        return true;
    if (!experiment->pretrained && !experiment->warm_start.folder)
        return diag_error(experiment->diag, arg_span(root, "adapter"),
                          "LoRA adapts a pretrained model, but this one has fresh weights");
    if (arg_is_none(object, "targets")) {
        const char *const *usual = experiment->model.family->default_adapter_targets;
        value_list names = {0};
        for (size_t i = 0; i < 2 && usual[i]; i++)
            PUSH(arena, names, value_string(arena, usual[i], object->span));
        infer_arg(object, "targets",
                  value_container(arena, VALUE_LIST, names.items, names.count, object->span));
    }
    struct adapter *adapter = experiment->adapter = NEW(arena, struct adapter);
    *adapter = (struct adapter){.rank = arg_size(object, "rank"),
                                .scale = arg_real(object, "alpha") / arg_real(object, "rank"),
                                .dropout = arg_real(object, "dropout")};
    value_list targets = arg_items(arena, object, "targets");
    for (size_t i = 0; i < targets.count; i++)
        PUSH(arena, adapter->targets,
             (struct adapter_target){targets.items[i]->text, targets.items[i]->span});
    experiment->freezes_encoder = true;
    return targets.count ||
           diag_error(experiment->diag, arg_span(object, "targets"), "LoRA.targets is empty");
}
