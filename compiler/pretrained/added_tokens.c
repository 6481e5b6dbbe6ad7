/* The tokens that stay whole. transformers gathers them from up to four files, and adds them in
 * turn: one that the vocabulary lacks gets the next id. */
#include "pretrained/tokenizer_files.h"

#include "support/text.h"

#include <stdlib.h>
#include <string.h>

static const char *content_of(const json_t *token) {
    return json_string_value(json_is_object(token) ? json_object_get(token, "content") : token);
}

json_t *find_added(const struct tokenizer_files *files, const char *text) {
    const json_t *added = json_object_get(files->json, "added_tokens");
    for (size_t i = 0; i < json_array_size(added); i++)
        if (content_of(json_array_get(added, i)) &&
            equal(content_of(json_array_get(added, i)), text))
            return json_array_get(added, i);
    return NULL;
}

struct gathering {
    struct pretrained *pretrained;
    struct tokenizer_files *files;
    json_t *ids;    /* of the vocabulary's pieces and of the tokens so far, by text */
    json_t *tokens; /* by text */
    json_int_t next_id;
    size_t embedding_rows;
};

/* Returns it, or null if the model has no row for it. `given` is its text, or an object of flags.
 */
static json_t *add_token(struct gathering *all, json_t *given, bool is_special) {
    const char *text = content_of(given);
    const json_t *known = text ? json_object_get(all->ids, text) : NULL;
    if (!text || !*text || (!known && is_special && (size_t)all->next_id >= all->embedding_rows))
        return NULL;
    json_int_t id = known ? json_integer_value(known) : all->next_id++;
    is_special |= json_is_true(json_object_get(given, "special"));
    json_t *token = json_pack("{ss sb sb sb sb}", "content", text, "single_word", 0, "lstrip", 0,
                              "rstrip", 0, "normalized", !is_special);
    json_object_update_existing(token, given);
    json_object_update_new(token, json_pack("{sb sI}", "special", is_special, "id", id));
    json_object_set_new(all->ids, text, json_integer(id));
    json_object_set_new(all->tokens, text, token);
    return token;
}

static void add_special(struct gathering *all, json_t *given) {
    if (content_of(given) && !json_object_get(all->tokens, content_of(given)))
        add_token(all, given, true);
}

static bool is_role(const char *key) {
    for (size_t i = 0; i < COUNT_OF(token_roles); i++)
        if (equal(key, token_roles[i]))
            return true;
    return false;
}

static json_t *extra_tokens(const json_t *config) {
    json_t *extra = json_object_get(config, "extra_special_tokens");
    return json_array_size(extra) ? extra : json_object_get(config, "additional_special_tokens");
}

/* A role whose token the model has no row for is dropped, since no text could use it. */
static void add_special_tokens(struct gathering *all) {
    json_t *config = all->files->config, *value;
    for (size_t i = 0; i < COUNT_OF(token_roles); i++) {
        value = json_object_get(config, token_roles[i]);
        add_special(all, value);
        json_t *token = content_of(value) ? json_object_get(all->tokens, content_of(value)) : NULL;
        json_object_set_new(token, "special", json_true());
        if (value)
            json_object_set(config, token_roles[i],
                            token ? json_object_get(token, "content") : json_null());
    }
    const char *key;
    json_object_foreach(config, key, value) {
        if (ends_with(key, "_token") && !is_role(key))
            add_special(all, value);
    }
    json_object_foreach(json_object_get(config, "extra_special_tokens"), key, value) {
        add_special(all, value);
    }
    for (size_t i = 0; i < json_array_size(extra_tokens(config)); i++)
        add_special(all, json_array_get(extra_tokens(config), i));
}

static bool is_listed_special(json_t *config, const char *text) {
    bool is_found = false;
    for (size_t i = 0; i < COUNT_OF(token_roles) + json_array_size(extra_tokens(config)); i++) {
        const char *own =
            content_of(i < COUNT_OF(token_roles)
                           ? json_object_get(config, token_roles[i])
                           : json_array_get(extra_tokens(config), i - COUNT_OF(token_roles)));
        is_found |= own && equal(own, text);
    }
    return is_found;
}

static void set_by_id(json_t *by_id, const json_t *id, json_t *token) {
    char key[32];
    snprintf(key, sizeof key, "%lld", (long long)json_integer_value(id));
    json_object_set_new(by_id, key, token);
}

/* As added_tokens_decoder, which older tokenizers lack, would list them. */
static json_t *list_older_tokens(struct gathering *all, const json_t *from_json) {
    json_t *later = pretrained_json(all->pretrained, "added_tokens.json", false), *id;
    json_t *by_id = later ? json_object() : NULL;
    const char *text;
    json_object_foreach(later, text, id) {
        set_by_id(by_id, id,
                  json_pack("{ss sb}", "content", text, "special",
                            is_listed_special(all->files->config, text)));
    }
    for (size_t i = 0; i < json_array_size(from_json); i++) {
        json_t *token = json_array_get(from_json, i);
        set_by_id(by_id, json_object_get(token, "id"), json_incref(token));
    }
    json_decref(later);
    return by_id;
}

static int compare_ids(const void *left, const void *right) {
    long a = strtol(*(const char *const *)left, NULL, 10),
         b = strtol(*(const char *const *)right, NULL, 10);
    return (a > b) - (a < b);
}

static bool add_in_order(struct gathering *all, json_t *by_id) {
    struct diag *diag = all->pretrained->diag;
    const char **keys = NEW_ARRAY(diag->arena, const char *, json_object_size(by_id) + 1), *key;
    size_t count = 0;
    json_t *given;
    json_object_foreach(by_id, key, given) {
        keys[count++] = key;
    }
    qsort(keys, count, sizeof *keys, compare_ids);
    for (size_t i = 0; i < count; i++) {
        given = json_object_get(by_id, keys[i]);
        const json_t *token = add_token(all, given, false);
        json_int_t id = json_integer_value(json_object_get(token, "id"));
        if (!token || id != strtol(keys[i], NULL, 10))
            return diag_error(diag, all->pretrained->span,
                              "'%s' lists the added token '%s' with the id %s, but transformers "
                              "would give it %lld",
                              all->pretrained->settings.path, token ? content_of(token) : "",
                              keys[i], (long long)id);
    }
    return true;
}

static json_t *ids_by_text(const json_t *vocabulary) {
    json_t *ids = json_is_object(vocabulary) ? json_copy((json_t *)vocabulary) : json_object();
    for (size_t i = 0; i < json_array_size(vocabulary); i++)
        json_object_set_new(ids,
                            json_string_value(json_array_get(json_array_get(vocabulary, i), 0)),
                            json_integer((json_int_t)i));
    return ids;
}

/* Both of an export's files list them all, so that it reads as this does. */
static void write_tokens(struct gathering *all) {
    json_t *list = json_array(), *by_id = json_object(), *token;
    const char *text;
    json_object_foreach(all->tokens, text, token) {
        json_t *flags = json_copy(token);
        json_object_del(flags, "id");
        set_by_id(by_id, json_object_get(token, "id"), flags);
        json_array_append(list, token);
    }
    json_object_set_new(all->files->json, "added_tokens", list);
    json_object_set_new(all->files->config, "added_tokens_decoder", by_id);
}

bool gather_added_tokens(struct pretrained *pretrained, struct tokenizer_files *files,
                         struct token_sources sources) {
    const json_t *vocabulary = json_object_get(json_object_get(files->json, "model"), "vocab"),
                 *own = json_object_get(files->json, "added_tokens");
    struct gathering all = {
        .pretrained = pretrained,
        .files = files,
        .ids = ids_by_text(vocabulary),
        .tokens = json_object(),
        .next_id = (json_int_t)(json_object_size(vocabulary) + json_array_size(vocabulary)),
        .embedding_rows = sources.embedding_rows};
    for (size_t i = 0; sources.keeps_own && i < json_array_size(own); i++)
        add_token(&all, json_array_get(own, i), false);
    json_t *by_id = json_incref(json_object_get(files->config, "added_tokens_decoder"));
    by_id = by_id ? by_id : list_older_tokens(&all, sources.has_json ? own : NULL);
    bool ok = by_id && add_in_order(&all, by_id);
    if (ok) {
        add_special_tokens(&all);
        write_tokens(&all);
    }
    json_decref(by_id);
    json_decref(all.ids);
    json_decref(all.tokens);
    return ok;
}
