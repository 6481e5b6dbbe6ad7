#include "infer/generate.h"

#include "support/random.h"

#include <math.h>
#include <stdlib.h>

struct candidate {
    double weight;
    int32_t id;
};

static int compare_candidates(const void *left, const void *right) {
    const struct candidate *a = left, *b = right;
    return a->weight != b->weight ? (a->weight < b->weight) - (a->weight > b->weight)
                                  : a->id - b->id;
}

/* `draw` is in [0, 1). */
static int32_t choose(const struct sampling *sampling, const float *logits, size_t count,
                      double draw) {
    size_t best = index_of_largest(logits, count);
    bool is_narrowed = sampling->top_k || sampling->top_p < 1;
    double temperature = sampling->temperature < 0 ? is_narrowed : sampling->temperature;
    if (temperature == 0)
        return (int32_t)best;
    struct candidate *list = allocate(count, sizeof *list);
    for (size_t id = 0; id < count; id++)
        list[id] =
            (struct candidate){exp(((double)logits[id] - logits[best]) / temperature), (int32_t)id};
    qsort(list, count, sizeof *list, compare_candidates);
    count = sampling->top_k && sampling->top_k < count ? sampling->top_k : count;
    double total = 0, kept_weight = 0;
    for (size_t i = 0; i < count; i++)
        total += list[i].weight;
    size_t kept = 0, chosen = 0;
    do
        kept_weight += list[kept++].weight;
    while (kept < count && kept_weight < sampling->top_p * total);
    for (draw *= kept_weight; chosen + 1 < kept && draw >= list[chosen].weight; chosen++)
        draw -= list[chosen].weight;
    int32_t id = list[chosen].id;
    free(list);
    return id;
}

/* As in transformers, config.json's eos_token_id ends the text. It may be a list. */
static bool is_end(const json_t *end_ids, const struct tokenizer *tokenizer, int32_t id) {
    for (size_t i = 0; i < json_array_size(end_ids); i++)
        if (json_integer_value(json_array_get(end_ids, i)) == id)
            return true;
    return json_is_integer(end_ids) ? json_integer_value(end_ids) == id
                                    : !json_is_array(end_ids) && id == tokenizer->end_id;
}

static bool continue_text(struct session *session, const struct sampling *sampling,
                          id_list *context, FILE *out) {
    struct example_maker *maker = &session->maker;
    size_t longest = session->program->settings.max_length;
    struct examples window = {0};
    byte_array text = {0};
    json_t *config = json_loads(session->program->model_config, 0, NULL);
    bool ok = true;
    for (size_t made = 0; ok && made < sampling->max_new_tokens; made++) {
        for (size_t i = context->count > longest ? context->count - longest : 0; i < context->count;
             i++)
            APPEND(maker->ids, context->items[i]);
        APPEND(maker->extras, READY);
        examples_clear(&window);
        commit_example(maker, &window);
        ok = run_forward(session, &window, 0, 1);
        double draw = (double)(derive_key(derive_key(0, sampling->seed), made) >> 11) * 0x1p-53;
        int32_t id = choose(sampling, ports_of(session->eval_batch)->logits->floats,
                            maker->tokenizer->vocabulary_size, draw);
        if (!ok || is_end(json_object_get(config, "eos_token_id"), maker->tokenizer, id))
            break;
        APPEND(*context, id);
        text.count = 0;
        decode_token(maker->tokenizer, id, &text);
        if (text.count)
            fwrite(text.items, 1, text.count, out);
        fflush(out);
    }
    json_decref(config);
    free(text.items);
    examples_free(&window);
    return ok;
}

bool generate_text(struct session *session, const struct sampling *sampling, const char *prompt,
                   size_t length, FILE *out) {
    token_list *tokens = &session->maker.texts[0];
    id_list context = {0};
    tokens->count = 0;
    if (session->maker.tokenizer->start_id != NO_TOKEN)
        APPEND(context, session->maker.tokenizer->start_id);
    encode_text(session->maker.encoder, prompt, length, tokens);
    for (size_t i = 0; i < tokens->count; i++)
        APPEND(context, tokens->items[i].id);
    session->maker.second_type_from = UINT32_MAX;
    bool ok = continue_text(session, sampling, &context, out);
    free(context.items);
    return ok;
}
