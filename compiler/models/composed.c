/* A model composed of layers by its user. Each head is one dense layer. */
#include "models/model.h"

const struct family composed_family = {
    .model_type = "ginc-composed",
    .class_prefix = "Composed",
    .causal_lm_class = "ComposedForCausalLM",
    .prefix = "encoder.",
    .default_adapter_targets = {"query", "value"},
    .module_examples = {"query", "down"},
};

void add_composed_heads(struct model *model) {
    struct layer pooler = {model->pools ? build_serial : build_pooling, .scope = "pooler",
                           .pooling = model->is_causal ? POOL_LAST : POOL_FIRST};
    model->heads = (struct heads){
        .pooler = pooler,
        .before_classifier = pooler,
        .classifier = "classifier",
        .before_logits = {build_serial},
        .lm_matrix = "lm_head",
        .lm_bias = "lm_head",
        .sentence_head = "sentence_head",
    };
}
