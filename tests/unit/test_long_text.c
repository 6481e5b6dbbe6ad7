/* Text that is taken a window at a time must give the tokens that it gives whole. */
#include "batch/examples.h"
#include "support/arena.h"
#include "support/build_config.h"
#include "unit.h"

#include <stdlib.h>
#include <string.h>

#define SPACE_MARK "\u2581"

/* Each is a normaliser and a pre-tokenizer. */
static const char *const steps[][2] = {
    {"{'type':'BertNormalizer'}", "{'type':'BertPreTokenizer'}"},
    {"null", "{'type':'ByteLevel','add_prefix_space':false}"},
    {"{'type':'NFC'}", "{'type':'ByteLevel','add_prefix_space':true}"},
    {"null", "{'type':'ByteLevel','add_prefix_space':false,'use_regex':false}"},
    {"{'normalizers':[{'type':'NFKD'},{'type':'StripAccents'},{'type':'Lowercase'}]}",
     "{'type':'Whitespace'}"},
    {"{'normalizers':[{'type':'NFKC'},{'type':'Strip'},"
     "{'type':'Replace','pattern':{'Regex':' {2,}'},'content':' '}]}",
     "{'type':'Metaspace','replacement':'" SPACE_MARK "'}"},
    {"{'normalizers':[{'type':'Nmt'},{'type':'Strip'}]}",
     "{'type':'Metaspace','replacement':'" SPACE_MARK "','prepend_scheme':'first','split':false}"},
    {"{'normalizers':[{'type':'Prepend','prepend':'" SPACE_MARK "'},"
     "{'type':'Replace','pattern':{'String':' '},'content':'" SPACE_MARK "'}]}",
     "null"},
    {"{'normalizers':[{'type':'Replace','pattern':{'Regex':'\\\\A +| +\\\\z'},'content':''},"
     "{'type':'Replace','pattern':{'Regex':'\\\\A" SPACE_MARK "'},'content':'" SPACE_MARK SPACE_MARK
     "'}]}",
     "{'type':'Metaspace','replacement':'" SPACE_MARK "','split':false}"},
    {"{'type':'Replace','pattern':{'String':'aa'},'content':'b'}", "{'type':'WhitespaceSplit'}"},
    {"null", "null"},
};

static const char *const letters[] = {"a",      "b",      "c",      SPACE_MARK, "\u0120",
                                      " ",      "'",      "s",      "1",        ",",
                                      "\u00E9", "\u4E2D", "\u00C3", "\u00A9",   "\u0301"};

static json_t *parse(const char *quoted) {
    char *text = format_string("%s", quoted);
    for (char *c = text; *c; c++)
        *c = *c == '\'' ? '"' : *c;
    json_t *json = json_loads(text, JSON_DECODE_ANY, NULL);
    CHECK(json, "%s is not JSON", text);
    free(text);
    return json;
}

static void add_piece(json_t *ids, const char *text) {
    if (!json_object_get(ids, text))
        json_object_set_new(ids, text, json_integer((json_int_t)json_object_size(ids)));
}

/* Pieces grow by random merges. Unigram's scores are few, so that paths often tie. */
static json_t *random_model(size_t kind, uint64_t *seed) {
    json_t *ids = json_object(), *merges = json_array(), *scored = json_array(), *id;
    json_t *joinable = json_array();
    add_piece(ids, "<unk>");
    for (size_t i = 0; i < COUNT_OF(letters); i++) {
        add_piece(ids, letters[i]);
        json_array_append_new(joinable, json_string(letters[i]));
    }
    for (size_t left = draw_between(seed, 0, 60); left; left--) {
        json_t *pair[2];
        for (size_t i = 0; i < 2; i++)
            pair[i] = json_array_get(
                joinable,
                draw_between(seed, 0, draw(seed) < 0.5 ? 4 : json_array_size(joinable) - 1));
        json_t *joined =
            json_sprintf("%s%s", json_string_value(pair[0]), json_string_value(pair[1]));
        add_piece(ids, json_string_value(joined));
        json_array_append_new(merges, json_pack("[OO]", pair[0], pair[1]));
        json_array_append_new(joinable, joined);
    }
    for (size_t i = 0; kind == 0 && i < json_array_size(joinable); i++) {
        char *text = format_string("##%s", json_string_value(json_array_get(joinable, i)));
        add_piece(ids, text);
        free(text);
    }
    const char *text;
    json_object_foreach(ids, text, id) {
        json_array_append_new(scored,
                              json_pack("[sf]", text, -0.7 * (double)draw_between(seed, 1, 4)));
    }
    bool has_unknown = draw(seed) < 0.7, fuses = draw(seed) < 0.5;
    json_t *model =
        kind == 0   ? json_pack("{ss ss ss si sO}", "type", "WordPiece", "unk_token", "<unk>",
                                "continuing_subword_prefix", "##", "max_input_chars_per_word", 20,
                                "vocab", ids)
        : kind == 1 ? json_pack("{ss ss? sb sb sO sO}", "type", "BPE", "unk_token",
                                has_unknown ? "<unk>" : NULL, "fuse_unk", fuses, "ignore_merges",
                                draw(seed) < 0.3, "vocab", ids, "merges", merges)
                    : json_pack("{ss si sO}", "type", "Unigram", "unk_id", 0, "vocab", scored);
    json_decref(ids);
    json_decref(merges);
    json_decref(scored);
    json_decref(joinable);
    return model;
}

/* The caller frees it. */
static char *random_tokenizer(size_t index, uint64_t *seed) {
    const char *const *chosen = steps[index / 3 % COUNT_OF(steps)];
    json_t *added = parse("[{'id':300,'content':'<m>','lstrip':true},"
                          "{'id':301,'content':'GO','rstrip':true,'normalized':true},"
                          "{'id':302,'content':'ab','single_word':true},"
                          "{'id':303,'content':'a b c,'},{'id':304,'content':'cc'}]");
    while (draw(seed) < 0.6 && json_array_size(added))
        json_array_remove(added, json_array_size(added) - 1);
    json_t *json =
        json_pack("{so so so so s{ss sb}}", "normalizer", parse(chosen[0]), "pre_tokenizer",
                  parse(chosen[1]), "added_tokens", added, "model", random_model(index % 3, seed),
                  "post_processor", "type", "ByteLevel", "trim_offsets", draw(seed) < 0.3);
    char *text = json_dumps(json, 0);
    json_decref(json);
    return text;
}

/* Rules reach across runs, so some parts are repeated many times. */
static char *random_text(size_t bytes, uint64_t *seed) {
    static const char *const parts[] = {
        "a",      "b",      "c",   "s",  "'",      "1",      ",",      "\u00E9",  " ",
        " ",      "ab",     "<m>", "GO", "a b c,", "\n",     "\u4E2D", "\u0301",  "\u0323",
        "\u200B", "\u00A8", "\1",  "E",  "\u2603", "\uFB01", "\u00A0", SPACE_MARK};
    size_t kinds = draw(seed) < 0.4 ? draw_between(seed, 1, 10) : COUNT_OF(parts);
    byte_array text = {0};
    append_bytes(&text, "", 0);
    while (text.count < bytes) {
        const char *part = parts[draw_between(seed, 0, kinds - 1)];
        for (size_t left = draw(seed) < 0.02 ? draw_between(seed, 2, 150) : 1; left; left--)
            append_bytes(&text, part, strlen(part));
    }
    return text.items;
}

static void check_same(const token_list *found, const struct token *wanted, size_t count,
                       size_t index) {
    CHECK(found->count == count, "case %zu: %zu tokens, not %zu", index, found->count, count);
    for (size_t i = 0; i < count; i++)
        CHECK(found->items[i].id == wanted[i].id && found->items[i].begin == wanted[i].begin &&
                  found->items[i].end == wanted[i].end,
              "case %zu: token %zu differs", index, i);
}

static size_t case_count(void) {
    return 3 * COUNT_OF(steps) * (getenv("GINC_TEST_ALL") ? 400 : 4);
}

static void check_windows(struct ginc_tokenizer settings, size_t index, uint64_t *seed) {
    struct error error;
    struct tokenizer *tokenizer = tokenizer_open(&settings, &error);
    CHECK(tokenizer, "%s", error.text);
    struct encoder *encoder = encoder_create(tokenizer);
    encoder_set_window(encoder, draw_between(seed, 1, 400));
    token_list whole = {0}, found = {0};
    char *text = random_text(4000, seed);
    size_t length = strlen(text);
    encode_text(encoder, text, length, &whole);
    encode_start(encoder, text, length, SIZE_MAX, &found);
    check_same(&found, whole.items, whole.count, index);

    size_t most = draw_between(seed, 1, 500), kept = most < whole.count ? most : whole.count;
    assert_int_equal(count_tokens(encoder, text, length, most), kept);
    found.count = 0;
    encode_start(encoder, text, length, most, &found);
    check_same(&found, whole.items, kept, index);
    found.count = 0;
    encode_end(encoder, text, length, most, &found);
    check_same(&found, kept ? whole.items + whole.count - kept : NULL, kept, index);

    free(whole.items);
    free(found.items);
    free(text);
    encoder_destroy(encoder);
    tokenizer_close(tokenizer);
}

TEST(windows_give_the_tokens_of_the_whole_text) {
    for (size_t index = 0; index < case_count(); index++) {
        uint64_t seed = index;
        char *json = random_tokenizer(index, &seed);
        check_windows((struct ginc_tokenizer){json, "{}"}, index, &seed);
        free(json);
    }
}

#if GINC_HAS_SENTENCEPIECE
/* A ModelProto with those pieces, of which the first is the unknown one. */
static byte_array piece_model(const json_t *pieces, bool is_bpe) {
    byte_array model = {0};
    for (size_t id = 0; id < json_array_size(pieces); id++) {
        const char *text = json_string_value(json_array_get(json_array_get(pieces, id), 0));
        float score = (float)json_real_value(json_array_get(json_array_get(pieces, id), 1));
        size_t length = strlen(text);
        CHECK(length + 9 < 128, "a length must fit in one byte");
        append_bytes(&model, (uint8_t[]){0x0A, (uint8_t)(length + 9), 0x0A, (uint8_t)length}, 4);
        append_bytes(&model, text, length);
        append_bytes(&model, "\x15", 1);
        append_bytes(&model, &score, sizeof score);
        append_bytes(&model, (uint8_t[]){0x18, id ? 1 : 2}, 2);
    }
    append_bytes(&model, (uint8_t[]){0x12, 2, 0x18, is_bpe ? 2 : 1}, 4);
    return model;
}

TEST(so_they_do_with_libsentencepiece) {
    for (size_t index = 0; index < case_count() / 5; index++) {
        uint64_t seed = index, same_seed = index;
        bool is_bpe = index % 2;
        json_t *scored = random_model(2, &seed), *own = random_model(is_bpe ? 1 : 2, &same_seed);
        byte_array model = piece_model(json_object_get(scored, "vocab"), is_bpe);
        if (is_bpe)
            json_object_set_new(own, "unk_token", json_string("<unk>"));
        json_t *whole = json_pack("{so so}", "model", own, "added_tokens",
                                  parse("[{'id':300,'content':'<m>','lstrip':true}]"));
        char *json = json_dumps(whole, 0);
        check_windows((struct ginc_tokenizer){.json = json,
                                              .config = "{}",
                                              .model = model.items,
                                              .model_bytes = model.count,
                                              .library = &ginc_sentencepiece},
                      index, &seed);
        json_decref(whole);
        json_decref(scored);
        free(model.items);
        free(json);
    }
}
#endif

/* As Hugging Face's "longest first" is defined: take a token from the longer until they fit.
 * Between equals, it goes from the one that was shorter to begin with. */
static void cut_one_by_one(token_list texts[2], size_t capacity) {
    size_t was_shorter = texts[0].count > texts[1].count;
    while (texts[0].count + texts[1].count > capacity)
        texts[texts[0].count == texts[1].count ? was_shorter : texts[1].count > texts[0].count]
            .count--;
}

TEST(a_pair_is_cut_as_if_both_were_tokenised_whole) {
    for (size_t index = 0; index < case_count(); index++) {
        uint64_t seed = index;
        char *json = random_tokenizer(index, &seed), *texts[2];
        struct ginc_program program = {.settings = {.max_length = draw_between(&seed, 2, 40)},
                                       .tokenizer = {json, "{}"}};
        struct ginc_task task = {.text_count = 2};
        struct example_maker maker;
        struct examples examples = {0};
        struct error error;
        CHECK(example_maker_open(&maker, &program, &task, &error), "%s", error.text);
        encoder_set_window(maker.encoder, draw_between(&seed, 1, 200));
        token_list whole[2] = {0};
        for (size_t i = 0; i < 2; i++) {
            size_t bytes = draw(&seed) < 0.6 ? 700 : draw_between(&seed, 0, 60);
            texts[i] =
                i && draw(&seed) < 0.1 ? format_string("%s", texts[0]) : random_text(bytes, &seed);
            encode_text(maker.encoder, texts[i], strlen(texts[i]), &whole[i]);
        }
        struct row row = {.text = {texts[0], texts[1]}};
        CHECK(frame_row(&maker, &row, &examples, &error), "%s", error.text);
        assert_int_equal(examples.totals.truncated,
                         whole[0].count + whole[1].count > program.settings.max_length);
        cut_one_by_one(whole, program.settings.max_length);
        for (size_t i = 0; i < 2; i++) {
            check_same(&maker.texts[i], whole[i].items, whole[i].count, index);
            free(whole[i].items);
            free(texts[i]);
        }
        example_maker_close(&maker);
        free(json);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(windows_give_the_tokens_of_the_whole_text),
#if GINC_HAS_SENTENCEPIECE
        cmocka_unit_test(so_they_do_with_libsentencepiece),
#endif
        cmocka_unit_test(a_pair_is_cut_as_if_both_were_tokenised_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
