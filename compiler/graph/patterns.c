/* Regular expressions over the names of weights. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include "graph/weights.h"

#include <pcre2.h>

static bool match_pattern(struct diag *diag, const struct pattern *pattern,
                          const struct weights *weights, bool *is_matched) {
    int problem;
    PCRE2_SIZE offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern->text, pattern->length, PCRE2_UTF,
                                     &problem, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR reason[200];
        pcre2_get_error_message(problem, reason, sizeof reason);
        return diag_error_hint(
            diag, pattern->span,
            "a pattern may match anywhere in a name, so it needs no '*' at its ends",
            "this is not a regular expression: %s", (const char *)reason);
    }
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    size_t count = 0;
    for (size_t i = 0; i < weights->list.count; i++) {
        const struct weight *weight = weights->list.items[i];
        bool matches = pcre2_match(code, (PCRE2_SPTR)stored_name(weight), PCRE2_ZERO_TERMINATED, 0,
                                   0, match, NULL) >= 0;
        is_matched[i] |= matches;
        count += matches;
    }
    pcre2_match_data_free(match);
    pcre2_code_free(code);
    return count ||
           diag_error_hint(diag, pattern->span,
                           arena_printf(diag->arena, "the names are like '%s'",
                                        stored_name(weights->list.items[weights->list.count / 2])),
                           "this pattern matches no weight");
}

const bool *match_weights_by_name(struct diag *diag, pattern_list patterns,
                                  const struct weights *weights) {
    bool *is_matched = NEW_ARRAY(diag->arena, bool, weights->list.count);
    for (size_t i = 0; i < patterns.count; i++)
        match_pattern(diag, &patterns.items[i], weights, is_matched);
    return is_matched;
}
