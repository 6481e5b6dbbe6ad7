/* records.h: the records of a CSV or TSV file, as lists of strings. CSV follows RFC 4180. In TSV a
 * quote is ordinary text, unless the input says otherwise. */
#pragma once

#include "formats/input.h"

struct record {
    size_t line;
    ARRAY(size_t) starts; /* of the fields in `bytes` */
    byte_array bytes;
    bool has_quotes;
    bool is_malformed; /* after a failure: the input stands at the next line */
};

enum read_result { READ_FAILED, READ_ENDED, READ_OK };

/* With a separator of '\n', each line is one field. */
enum read_result read_record(struct input *input, char separator, struct record *record,
                             struct error *error);
/* Whether a TSV has quotes, and every one stands where CSV would put it. It uses up the input. */
bool is_quoted_tsv(struct input *input);
void record_add(struct record *record, const char *field);
void record_free(struct record *record);

static inline char *record_field(const struct record *record, size_t index) {
    return record->bytes.items + record->starts.items[index];
}

/* Cuts spaces from both ends, in place. */
char *trim(char *text);
