/* The tokenizers of T5 and ByT5, and the frame that every encoder-decoder's text has. */
#include "pretrained/tokenizer_files.h"
#include "support/text.h"
#include "tokenizers/tokenizer.h"

#include <string.h>
#include <utf8proc.h>

enum { MOST_EXTRA_IDS = 1 << 16 };

json_t *template_item(const char *kind, const char *id, int type) {
    return json_pack("{s{ss si}}", kind, "id", id, "type_id", type);
}

bool frame_with_end(struct tokenizer_files *files) {
    const char *end =
        config_token(files, *config_token(files, "eos_token") ? "eos_token" : "sep_token");
    json_t *id = json_object_get(find_added(files, end), "id");
    return id &&
           json_object_set_new(
               files->json, "post_processor",
               json_pack("{ss s[oo] s[oooo] s{s{ss s[O] s[s]}}}", "type", "TemplateProcessing",
                         "single", template_item("Sequence", "A", 0),
                         template_item("SpecialToken", end, 0), "pair",
                         template_item("Sequence", "A", 0), template_item("SpecialToken", end, 0),
                         template_item("Sequence", "B", 0), template_item("SpecialToken", end, 0),
                         "special_tokens", end, "id", end, "ids", id, "tokens", end)) == 0;
}

size_t count_extra_ids(const struct tokenizer_files *files, enum vocabulary_files kind) {
    const json_t *given = json_object_get(files->config, "extra_ids");
    json_int_t count = json_is_integer(given) ? json_integer_value(given)
                       : kind == BYT5_FILES   ? 125
                                              : 100;
    return count < 0 ? 0 : count < MOST_EXTRA_IDS ? (size_t)count : MOST_EXTRA_IDS;
}

void list_extra_ids(struct tokenizer_files *files, enum vocabulary_files kind) {
    if (json_array_size(json_object_get(files->config, "additional_special_tokens")) ||
        json_array_size(json_object_get(files->config, "extra_special_tokens")))
        return;
    json_t *tokens = json_array();
    for (size_t i = 0; i < count_extra_ids(files, kind); i++)
        json_array_append_new(tokens, json_sprintf("<extra_id_%zu>", i));
    json_object_set_new(files->config, "additional_special_tokens", tokens);
}

/* As byte-level BPE with no merges. The three special tokens come first, and swallow the spaces
 * around them. */
void describe_byt5(struct tokenizer_files *files) {
    static const char *const roles[] = {"pad_token", "eos_token", "unk_token"};
    enum { ROLES = COUNT_OF(roles) };
    json_t *ids = json_object(), *listed = json_object();
    use_special_tokens_of(files, &byt5_tokenizer);
    for (int id = 0; id < ROLES + 256; id++) {
        utf8proc_uint8_t spelling[5] = {0};
        utf8proc_encode_char(byte_character((unsigned char)(id - ROLES)), spelling);
        const char *text = id < ROLES ? config_token(files, roles[id]) : (const char *)spelling;
        json_object_set_new(ids, text, json_integer(id));
        if (id < ROLES)
            json_object_set_new(listed, (char[]){(char)('0' + id), 0},
                                json_pack("{ss sb sb sb}", "content", text, "lstrip", 1, "rstrip",
                                          1, "special", 1));
    }
    json_object_update_missing_new(files->config,
                                   json_pack("{so}", "added_tokens_decoder", listed));
    json_object_del(files->config, "add_prefix_space");
    describe_byte_level(files, ids, json_array());
}
