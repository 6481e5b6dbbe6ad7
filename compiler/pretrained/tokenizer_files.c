/* The tokenizer that comes with a pretrained model. */
#include "pretrained/tokenizer_files.h"

#include "support/files.h"
#include "support/text.h"

bool describe_tokenizer_json(struct tokenizer_files *files, const char *path, struct error *error) {
    files->json = read_json_file(NULL, path, error);
    if (!json_is_object(json_object_get(files->json, "model")))
        return files->json && fail(error, "%s: this is not a tokenizer.json", path);
    json_object_update_new(files->json, json_pack("{sn sn}", "padding", "truncation"));
    return true;
}

/* transformers lets these in the config override the tokenizer.json. */
static void apply_config(struct tokenizer_files *files) {
    static const char *const overrides[][4] = {
        {"do_lower_case", "normalizer", "BertNormalizer", "lowercase"},
        {"strip_accents", "normalizer", "BertNormalizer", "strip_accents"},
        {"tokenize_chinese_chars", "normalizer", "BertNormalizer", "handle_chinese_chars"},
        {"add_prefix_space", "pre_tokenizer", "ByteLevel", "add_prefix_space"},
    };
    for (size_t i = 0; i < COUNT_OF(overrides); i++) {
        json_t *value = json_object_get(files->config, overrides[i][0]),
               *step = json_object_get(files->json, overrides[i][1]);
        const char *type = json_string_value(json_object_get(step, "type"));
        if (!type || !equal(type, overrides[i][2]))
            continue;
        if (json_is_boolean(value))
            json_object_set(step, overrides[i][3], value);
        else
            json_object_set(files->config, overrides[i][0], json_object_get(step, overrides[i][3]));
    }
}

/* Without a tokenizer.json, tokens that were added to the vocabulary are listed apart. */
static void add_later_tokens(struct tokenizer_files *files, json_t *ids_by_text) {
    json_t *added = json_object_get(files->json, "added_tokens"), *id;
    const json_t *details = json_object_get(files->config, "added_tokens_decoder");
    const char *text;
    json_object_foreach(ids_by_text, text, id) {
        char key[32];
        snprintf(key, sizeof key, "%lld", (long long)json_integer_value(id));
        json_t *token =
            json_pack("{sO ss sb sb sb sb sb}", "id", id, "content", text, "single_word", 0,
                      "lstrip", 0, "rstrip", 0, "normalized", 1, "special", 0);
        json_object_update_existing(token, json_object_get(details, key));
        json_array_append_new(added, token);
    }
}

static enum fetch_result read_older_files(struct pretrained *pretrained,
                                          const struct family *family,
                                          struct tokenizer_files *files, struct error *error) {
    enum vocabulary_files kind = family->tokenizer->files;
    bool is_fairseq = kind == FAIRSEQ_FILES, is_pieces = is_fairseq || kind == SENTENCEPIECE_FILES,
         is_pairs = kind == BYTE_PAIR_FILES;
    const char *path, *name = is_fairseq  ? "sentencepiece.bpe.model"
                              : is_pieces ? "spiece.model"
                              : is_pairs  ? "vocab.json"
                                          : "vocab.txt";
    enum fetch_result result = pretrained_file(pretrained, name, &path);
    if (result == FETCH_FOUND && is_pairs)
        result = pretrained_file(pretrained, name = "merges.txt", &path);
    if (result == FETCH_ABSENT)
        fail(error, "'%s' has neither tokenizer.json nor %s; set train.tokenizer",
             pretrained->settings.path, name);
    json_t *later =
        result == FETCH_FOUND ? pretrained_json(pretrained, "added_tokens.json", false) : NULL;
    if (!later)
        return result == FETCH_FOUND ? FETCH_FAILED : result;
    if (!is_pieces && !is_pairs) /* transformers' default, whatever the vocabulary looks like */
        json_object_update_missing_new(files->config, json_pack("{sb}", "do_lower_case", 1));
    bool ok =
        is_pieces  ? describe_sentencepiece(pretrained->diag->arena, files, path, is_fairseq, error)
        : is_pairs ? describe_byte_pairs(files, pretrained->folder, family->tokenizer->cls, error)
                   : describe_wordpiece(files, path, error);
    add_later_tokens(files, later);
    json_decref(later);
    return ok ? FETCH_FOUND : FETCH_ABSENT;
}

/* A WordPiece vocabulary alone would be taken for BERT's, whose inputs differ from DistilBERT's. */
static void name_class(struct tokenizer_files *files, const struct family *family) {
    const char *prefix = family->class_prefix;
    json_object_update_missing_new(files->config,
                                   json_pack("{ss+}", "tokenizer_class", prefix, "Tokenizer"));
}

bool describe_pretrained_tokenizer(struct pretrained *pretrained, const struct family *family,
                                   struct tokenizer_files *files) {
    json_t *config = pretrained_json(pretrained, "tokenizer_config.json", false);
    json_t *specials =
        config ? pretrained_json(pretrained, "special_tokens_map.json", false) : NULL;
    json_object_update_new(files->config, config);
    if (json_object_update_missing_new(files->config, specials) != 0)
        return false;
    use_special_tokens_of(files, family->tokenizer);
    name_class(files, family);

    const char *path;
    struct error error;
    enum fetch_result result = pretrained_file(pretrained, "tokenizer.json", &path);
    if (result == FETCH_FOUND)
        result = describe_tokenizer_json(files, path, &error) ? FETCH_FOUND : FETCH_ABSENT;
    else if (result == FETCH_ABSENT)
        result = read_older_files(pretrained, family, files, &error);
    if (result != FETCH_FOUND)
        return result == FETCH_ABSENT &&
               diag_error(pretrained->diag, pretrained->span, "%s", error.text);
    apply_config(files);
    return true;
}
