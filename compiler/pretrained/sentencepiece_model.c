/* A SentencePiece .model as a tokenizer.json. The runtime splits text with libsentencepiece, and
 * takes only ids and special tokens from the JSON. The rest of it is for transformers, in the
 * export. */
#include "pretrained/tokenizer_files.h"
#include "support/files.h"
#include "support/protobuf.h"
#include "support/text.h"

#include <stdlib.h>
#include <string.h>

enum { UNKNOWN_PIECE = 2, BPE_MODEL = 2, MAX_MODEL_BYTES = 256 << 20 };

struct piece_model {
    json_t *pieces; /* [text, score] */
    json_int_t unknown_id;
    struct message charsmap;
    bool is_bpe, has_byte_fallback, adds_prefix, trims_spaces;
};

static bool read_piece(struct piece_model *model, struct message message) {
    json_t *text = NULL;
    float score = 0;
    for (struct field field; next_field(&message, &field);) {
        if (field.number == 1 && !text)
            text = json_stringn((const char *)field.content.at, message_length(field.content));
        else if (field.number == 2)
            memcpy(&score, &field.value, sizeof score);
        else if (field.number == 3 && field.value == UNKNOWN_PIECE)
            model->unknown_id = (json_int_t)json_array_size(model->pieces);
    }
    return json_array_append_new(model->pieces, json_pack("[of]", text, (double)score)) == 0;
}

static bool read_model(struct piece_model *model, struct message message) {
    for (struct field part; next_field(&message, &part);) {
        if (part.number == 1 && !read_piece(model, part.content))
            return false;
        for (struct field field; part.number > 1 && next_field(&part.content, &field);) {
            uint32_t place =
                100 * part.number + field.number; /* trainer's and normaliser's settings */
            model->is_bpe |= place == 203 && field.value == BPE_MODEL;
            model->has_byte_fallback |= place == 235 && field.value;
            model->charsmap = place == 302 ? field.content : model->charsmap;
            model->adds_prefix &= place != 303 || field.value;
            model->trims_spaces &= place != 304 || field.value;
        }
    }
    return !message.is_malformed && model->unknown_id >= 0;
}

static const char *piece_text(const json_t *pieces, size_t id) {
    return json_string_value(json_array_get(json_array_get(pieces, id), 0));
}

static json_int_t find_piece(const json_t *pieces, const char *text) {
    for (size_t id = 0; id < json_array_size(pieces); id++)
        if (equal(piece_text(pieces, id), text))
            return (json_int_t)id;
    return -1;
}

/* Each role goes to the first of its usual spellings that the model has, or else to a new piece. */
static void choose_special_tokens(struct tokenizer_files *files, json_t *pieces) {
    static const char *const spellings[][4] = {{"pad_token", "<pad>", "[PAD]", "<pad>"},
                                               {"cls_token", "[CLS]", "<cls>", "<s>"},
                                               {"sep_token", "[SEP]", "<sep>", "</s>"},
                                               {"mask_token", "[MASK]", "<mask>", "[MASK]"}};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        const char *role = spellings[i][0], *text = config_token(files, role);
        for (size_t j = 3; j > 0 && !*config_token(files, role); j--)
            text = find_piece(pieces, spellings[i][j]) >= 0 || (j == 1 && !*text) ? spellings[i][j]
                                                                                  : text;
        if (find_piece(pieces, text) < 0)
            json_array_append_new(pieces, json_pack("[sf]", text, 0.0));
        json_int_t id = find_piece(pieces, text);
        json_object_set_new(files->config, role, json_string(text));
        add_special_token(files, role, id);
    }
}

/* BPE's pieces are listed in the order of the merges that made them. */
static json_t *as_bpe(struct arena *arena, const json_t *pieces, const char *unknown) {
    json_t *ids = json_object(), *merges = json_array();
    for (size_t id = 0; id < json_array_size(pieces); id++)
        json_object_set_new(ids, piece_text(pieces, id), json_integer((json_int_t)id));
    for (size_t id = 0; id < json_array_size(pieces); id++) {
        const char *text = piece_text(pieces, id);
        for (const char *right = text; *right && (next_code_point(&right), *right);) {
            const char *left = arena_copy(arena, text, (size_t)(right - text));
            if (json_object_get(ids, left) && json_object_get(ids, right))
                json_array_append_new(merges, json_pack("[ss]", left, right));
        }
    }
    return json_pack("{ss ss sb so so}", "type", "BPE", "unk_token", unknown, "fuse_unk", 1,
                     "vocab", ids, "merges", merges);
}

static const char *base64(struct arena *arena, struct message bytes) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    struct text out = {.arena = arena};
    for (size_t i = 0, count = message_length(bytes); i < count; i += 3) {
        uint32_t bits = 0;
        for (size_t j = 0; j < 3; j++)
            bits = bits << 8 | (i + j < count ? bytes.at[i + j] : 0);
        for (size_t j = 0; j < 4; j++)
            text_repeat(&out, i + j <= count ? digits[bits >> (18 - 6 * j) & 63] : '=', 1);
    }
    return text_string(&out);
}

static void describe_steps(struct arena *arena, json_t *json, const struct piece_model *model) {
    json_t *steps = json_array();
    if (message_length(model->charsmap))
        json_array_append_new(steps,
                              json_pack("{ss ss}", "type", "Precompiled", "precompiled_charsmap",
                                        base64(arena, model->charsmap)));
    if (model->trims_spaces) {
        json_array_append_new(
            steps, json_pack("{ss sb sb}", "type", "Strip", "strip_left", 1, "strip_right", 1));
        json_array_append_new(steps, json_pack("{ss s{ss} ss}", "type", "Replace", "pattern",
                                               "Regex", " {2,}", "content", " "));
    }
    json_t *spaces = json_pack("{ss ss ss}", "type", "Metaspace", "replacement", "\xE2\x96\x81",
                               "prepend_scheme", model->adds_prefix ? "always" : "never");
    json_object_update_new(json, json_pack("{s{ss so} sO so}", "normalizer", "type", "Sequence",
                                           "normalizers", steps, "pre_tokenizer", spaces, "decoder",
                                           spaces));
}

bool describe_sentencepiece(struct arena *arena, struct tokenizer_files *files, const char *path,
                            enum vocabulary_files kind, struct error *error) {
    bool is_fairseq = kind == FAIRSEQ_FILES;
    byte_array bytes = {0};
    bool ok = read_whole_file(path, MAX_MODEL_BYTES, &bytes, error);
    const unsigned char *start = arena_copy(arena, bytes.items, bytes.count);
    files->model = (const char *)start;
    files->model_bytes = bytes.count;
    free(bytes.items);
    struct piece_model model = {json_array(), -1, .adds_prefix = true, .trims_spaces = true};
    if (!ok || !read_model(&model, (struct message){start, start + bytes.count}) ||
        (is_fairseq && model.unknown_id != 0)) {
        json_decref(model.pieces);
        return ok && fail(error, "%s: this is not a SentencePiece model%s", path,
                          is_fairseq ? " of XLM-R's kind" : "");
    }
    if (is_fairseq) { /* <unk> <s> </s> becomes <s> <pad> </s> <unk> */
        json_array_insert(model.pieces, 3, json_array_get(model.pieces, 0));
        json_array_remove(model.pieces, 0);
        json_array_insert_new(model.pieces, 1, json_pack("[sf]", "<pad>", 0.0));
        model.unknown_id = 3;
    }
    const char *unknown = piece_text(model.pieces, (size_t)model.unknown_id);
    files->json = json_pack("{ss s[]}", "version", "1.0", "added_tokens");
    describe_steps(arena, files->json, &model);
    if (kind == T5_FILES) { /* transformers turns it into a tokenizer.json, and runs that */
        files->model = NULL;
        files->model_bytes = 0;
        for (size_t i = count_extra_ids(files, kind); i--;)
            json_array_append_new(model.pieces,
                                  json_pack("[of]", json_sprintf("<extra_id_%zu>", i), 0.0));
    } else if (kind != SEQIO_FILES) {
        json_object_update_new(files->config, json_pack("{ss sb}", "unk_token", unknown,
                                                        "split_special_tokens", !is_fairseq));
        add_special_token(files, "unk_token", model.unknown_id);
        choose_special_tokens(files, model.pieces);
        frame_with_special_tokens(files, is_fairseq ? "RobertaProcessing" : "BertProcessing");
    }
    json_t *splitter = model.is_bpe ? as_bpe(arena, model.pieces, unknown)
                                    : json_pack("{ss sI sO}", "type", "Unigram", "unk_id",
                                                model.unknown_id, "vocab", model.pieces);
    json_object_set_new(splitter, "byte_fallback",
                        json_boolean(model.has_byte_fallback && kind != T5_FILES));
    json_object_set_new(files->json, "model", splitter);
    json_decref(model.pieces);
    return true;
}
