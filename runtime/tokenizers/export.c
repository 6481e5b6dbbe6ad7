#include "tokenizers/export.h"

void name_special_tokens(struct special_token specials[SPECIAL_COUNT]) {
    specials[SPECIAL_PAD] = (struct special_token){"pad_token", "[PAD]", -1};
    specials[SPECIAL_UNKNOWN] = (struct special_token){"unk_token", "[UNK]", -1};
    specials[SPECIAL_START] = (struct special_token){"cls_token", "[CLS]", -1};
    specials[SPECIAL_SEPARATOR] = (struct special_token){"sep_token", "[SEP]", -1};
    specials[SPECIAL_MASK] = (struct special_token){"mask_token", "[MASK]", -1};
}

bool export_tokenizer_files(json_t *pipeline, json_t *config,
                            const struct special_token specials[SPECIAL_COUNT], size_t max_length,
                            const char *folder, struct error *error) {
    json_t *added = json_array();
    for (const struct special_token *token = specials; token < specials + SPECIAL_COUNT; token++) {
        json_object_set_new(config, token->role,
                            token->id < 0 ? json_null() : json_string(token->text));
        if (token->id >= 0)
            json_array_append_new(added,
                                  json_pack("{si ss sb sb sb sb sb}", "id", token->id, "content",
                                            token->text, "single_word", 0, "lstrip", 0, "rstrip", 0,
                                            "normalized", 0, "special", 1));
    }
    const struct special_token *start = &specials[SPECIAL_START];
    const struct special_token *separator = &specials[SPECIAL_SEPARATOR];
    json_object_update_new(pipeline, json_pack("{ss so s{ss s[si] s[si]}}", "version", "1.0",
                                               "added_tokens", added, "post_processor", "type",
                                               "BertProcessing", "sep", separator->text,
                                               separator->id, "cls", start->text, start->id));
    json_object_update_new(config, json_pack("{sI s[sss]}", "model_max_length",
                                             (json_int_t)max_length, "model_input_names",
                                             "input_ids", "token_type_ids", "attention_mask"));
    bool ok = write_json_file(folder, "tokenizer.json", pipeline, error);
    if (!ok) {
        json_decref(config);
        return false;
    }
    return write_json_file(folder, "tokenizer_config.json", config, error);
}
