/* SeqIO's vocabularies. Padding is 0, the end 1 and the unknown token 2. */
#include "dialects/t5x/lowering.h"
#include "pretrained/tokenizer_files.h"
#include "support/files.h"

#include <string.h>

// clang-format off
#define EXTRA_IDS {"extra_ids", TYPE_INT, "0", "[0, 65536]", .doc = "Sentinels to add at the end."}
// clang-format on

const struct configurable piece_vocabulary =
    T5X_ROW("seqio", "SentencePieceVocabulary", "A SentencePiece model, run by libsentencepiece.",
            {"sentencepiece_model_file", TYPE_STRING, NULL,
             .doc = "The `.model` file, or the id of a model on the hub that has `spiece.model`."},
            EXTRA_IDS, REFUSED("normalizer_spec_overrides", "None"),
            REFUSED("reverse_extra_ids", "True"), {0});

const struct configurable byte_vocabulary =
    T5X_ROW("seqio", "ByteVocabulary", "A byte's id is its value plus 3.", EXTRA_IDS, {0});

static size_t count_ids(const struct tokenizer_files *files) {
    const json_t *ids = json_object_get(json_object_get(files->json, "model"), "vocab");
    return json_array_size(ids) + json_object_size(ids);
}

static bool has_id(const struct tokenizer_files *files, const char *text, size_t id) {
    const json_t *ids = json_object_get(json_object_get(files->json, "model"), "vocab");
    const char *listed = json_string_value(json_array_get(json_array_get(ids, id), 0));
    const json_t *number = json_object_get(ids, text);
    return listed ? equal(listed, text) : number && (size_t)json_integer_value(number) == id;
}

/* The hub's copy of the model with 100 extra ids lacks them, so `*extra_ids` may grow. */
static bool read_pieces(const struct t5x *t5x, const struct object *vocabulary,
                        struct tokenizer_files *files, size_t *extra_ids) {
    struct span span = arg_span(vocabulary, "sentencepiece_model_file");
    const char *given = arg_string(vocabulary, "sentencepiece_model_file");
    const char *path = map_path(t5x, given, span);
    if (!path)
        return false;
    path = local_path(t5x, path);
    if (!path_exists(NULL, path) && is_hub_id(path) && !ends_with(path, ".model")) {
        path = hub_file(t5x, path, "spiece.model", span);
        *extra_ids += strstr(given, ".100extra/") ? 100 : 0;
    }
    struct error error;
    return path && (describe_sentencepiece(t5x->arena, files, path, SEQIO_FILES, &error) ||
                    diag_error(t5x->diag, span, "%s", error.text));
}

bool prepare_vocabulary(const struct t5x *t5x, const struct object *vocabulary) {
    static const char *const roles[] = {"pad_token", "eos_token", "unk_token"};
    struct tokenizer_files files = {
        .config = json_pack("{sb si}", "split_special_tokens", 1, "model_max_length", 512)};
    size_t extra_ids = arg_size(vocabulary, "extra_ids");
    bool ok = vocabulary->configurable == &byte_vocabulary ||
              read_pieces(t5x, vocabulary, &files, &extra_ids);
    if (vocabulary->configurable == &byte_vocabulary)
        describe_byt5(&files);
    json_object_del(files.config, "added_tokens_decoder");
    use_special_tokens_of(&files, &byt5_tokenizer);
    for (size_t id = 0; ok && id < COUNT_OF(roles); id++) {
        ok = has_id(&files, config_token(&files, roles[id]), id) ||
             diag_error(t5x->diag, vocabulary->span, "T5X needs a vocabulary whose id %zu is %s",
                        id, config_token(&files, roles[id]));
        add_special_token(&files, roles[id], (json_int_t)id);
    }
    if (!ok) {
        json_decref(files.json);
        json_decref(files.config);
        return false;
    }
    for (size_t i = 0, first = count_ids(&files); i < extra_ids; i++)
        json_array_append_new(
            json_object_get(files.json, "added_tokens"),
            json_pack("{sI so sb sb sb sb sb}", "id", (json_int_t)first + (json_int_t)i, "content",
                      json_sprintf("<extra_id_%zu>", extra_ids - 1 - i), "single_word", 0, "lstrip",
                      0, "rstrip", 0, "normalized", 0, "special", 0));
    frame_with_end(&files);
    return adopt_tokenizer(t5x->experiment, &files, vocabulary->span);
}
