/* SentencePiece's table of replacements, applied as Hugging Face applies it. The table is four
 * bytes of length, a double-array trie of that length, and the replacements, each ended by a NUL.
 */
#include "tokenizers/pipeline.h"

#include <stdlib.h>
#include <string.h>

/* Past the trie's end it is zero, which matches nothing. */
static uint32_t unit_at(const byte_array *table, size_t index) {
    uint32_t bytes, unit = 0;
    memcpy(&bytes, table->items, 4);
    if (index < bytes / 4)
        memcpy(&unit, table->items + 4 + 4 * index, 4);
    return unit;
}

static uint32_t child_offset(uint32_t unit) {
    return unit >> 10 << (unit & 0x200 ? 8 : 0);
}

/* The replacement for the shortest prefix of `key` that has one, or null. */
static const char *find_replacement(const byte_array *table, const char *key) {
    size_t node = child_offset(unit_at(table, 0));
    for (; *key; key++) {
        node ^= (unsigned char)*key;
        uint32_t unit = unit_at(table, node), trie_bytes;
        if ((unit & 0x800000FF) != (unsigned char)*key)
            return NULL;
        node ^= child_offset(unit);
        if (unit & 0x100) {
            memcpy(&trie_bytes, table->items, 4);
            size_t at = 4 + (size_t)trie_bytes + (unit_at(table, node) & 0x7FFFFFFF);
            return at < table->count ? table->items + at : NULL;
        }
    }
    return NULL;
}

static bool replace_whole(const struct step *step, const struct character *in, size_t count,
                          byte_array *key, struct characters *out) {
    enum { LONGEST_KEY = 5 };
    key->count = 0;
    for (size_t i = 0; i < count && key->count <= LONGEST_KEY; i++)
        append_code(key, in[i].code);
    const char *replacement =
        key->count <= LONGEST_KEY ? find_replacement(&step->table, key->items) : NULL;
    if (!replacement)
        return false;
    size_t first = out->count;
    add_utf8(out, replacement, strlen(replacement), 0);
    for (size_t i = first; i < out->count; i++) {
        struct character source = in[i - first < count ? i - first : count - 1];
        out->items[i] = (struct character){
            .code = out->items[i].code, .begin = source.begin, .end = source.end};
    }
    return true;
}

static void run_precompiled(const struct step *step, const struct character *in, size_t count,
                            struct characters *out) {
    byte_array key = {0};
    for (size_t i = 0, length; i < count; i += length) {
        length = grapheme_length(in + i, count - i);
        if (length > 1 && replace_whole(step, in + i, length, &key, out))
            continue;
        for (size_t j = i; j < i + length; j++)
            if (!replace_whole(step, in + j, 1, &key, out))
                add_like(out, in[j].code, in[j]);
    }
    free(key.items);
}

bool read_precompiled(struct step *step, const char *base64, struct error *error) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint32_t bits = 0, held = 0, trie_bytes = 0;
    for (; *base64 && strchr(digits, *base64); base64++) {
        bits = bits << 6 | (uint32_t)(strchr(digits, *base64) - digits);
        if ((held += 6) >= 8)
            append_bytes(&step->table, &(unsigned char){(unsigned char)(bits >> (held -= 8))}, 1);
    }
    if (step->table.count == 0) /* no replacements: an empty trie */
        append_bytes(&step->table, &trie_bytes, 4);
    if (step->table.count >= 4)
        memcpy(&trie_bytes, step->table.items, 4);
    step->run = run_precompiled;
    return (!base64[strspn(base64, "=")] && 4 + (size_t)trie_bytes <= step->table.count) ||
           fail(error, "the normalizer's precompiled_charsmap is damaged");
}
