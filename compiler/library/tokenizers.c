#include "data/records.h"
#include "library/library.h"
#include "support/files.h"
#include "tokenizers/tokenizer.h"

#include <stdlib.h>
#include <string.h>

static bool use_tokenizer(struct experiment *experiment, struct ginc_tokenizer settings,
                          const char *runtime_name, struct span span) {
    struct error error;
    struct tokenizer *tokenizer = settings.kind->open(&settings, &error);
    if (!tokenizer)
        return diag_error(experiment->diag, span, "%s", error.text);
    experiment->tokenizer = settings;
    experiment->tokenizer_name = runtime_name;
    experiment->vocabulary_size = tokenizer->vocabulary_size;
    experiment->padding_id = tokenizer->padding_id;
    settings.kind->close(tokenizer);
    return true;
}

static bool read_vocabulary(const char *path, struct text *vocabulary, struct error *error) {
    struct input *input = input_open(path, error);
    if (!input)
        return false;
    struct record line = {0};
    enum read_result result = READ_OK;
    while (vocabulary->length <= MAX_RECORD_BYTES &&
           (result = read_record(input, '\n', &line, error)) == READ_OK) {
        text_add(vocabulary, trim(record_field(&line, 0)));
        text_add(vocabulary, "\n");
    }
    record_free(&line);
    input_close(input);
    if (result == READ_OK)
        return fail(error, "'%s' is larger than the limit of %d MiB for a vocabulary", path,
                    MAX_RECORD_BYTES >> 20);
    return result == READ_ENDED &&
           (vocabulary->length || fail(error, "%s: the file is empty", path));
}

/* Tokens in brackets, such as [CLS] and <S>, are no evidence. */
static bool has_capitals(const char *vocabulary) {
    for (const char *token = vocabulary; *token; token += strcspn(token, "\n") + 1)
        if (!strchr("[<", *token) && token[strcspn(token, "ABCDEFGHIJKLMNOPQRSTUVWXYZ\n")] != '\n')
            return true;
    return false;
}

static bool prepare_wordpiece(struct experiment *experiment, struct object *tokenizer) {
    struct span span = arg_span(tokenizer, "vocab_file");
    struct text vocabulary = {.arena = experiment->arena};
    struct error error;
    char *path = join_path(experiment->data_dir, arg_string(tokenizer, "vocab_file"));
    bool ok = read_vocabulary(path, &vocabulary, &error);
    free(path);
    if (!ok)
        return diag_error(experiment->diag, span, "%s", error.text);
    if (arg_is_none(tokenizer, "do_lower_case"))
        infer_arg(tokenizer, "do_lower_case",
                  value_bool(experiment->arena, !has_capitals(text_string(&vocabulary)), span));
    struct ginc_tokenizer settings = {&ginc_wordpiece, vocabulary.data,
                                      arg_int(tokenizer, "do_lower_case")};
    return use_tokenizer(experiment, settings, "wordpiece", span);
}

const struct configurable wordpiece = {
    .name = "WordPiece",
    .type = TYPE_TOKENIZER,
    .hooks = &(const struct tokenizer_hooks){prepare_wordpiece},
    .doc = "BERT's tokenizer. The vocabulary is built into the program.",
    .params =
        (const struct param[]){
            {"vocab_file", TYPE_STRING, NULL,
             .doc =
                 "One token on each line, with `[PAD]`, `[UNK]`, `[CLS]` and `[SEP]` among them."},
            {"do_lower_case", TYPE_BOOL | TYPE_NONE, "None",
             .doc = "Lower-case the text and strip its accents. None does so if the vocabulary has "
                    "no capitals."},
            {0},
        },
};

static bool prepare_bytes(struct experiment *experiment, struct object *tokenizer) {
    return use_tokenizer(experiment, (struct ginc_tokenizer){.kind = &ginc_bytes}, "bytes",
                         tokenizer->span);
}

const struct configurable bytes = {
    .name = "Bytes",
    .type = TYPE_TOKENIZER,
    .hooks = &(const struct tokenizer_hooks){prepare_bytes},
    .doc = "One token for each byte of UTF-8, so it needs no vocabulary.",
    .params = (const struct param[]){{0}},
};
