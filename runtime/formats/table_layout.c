/* A table's separator, title rows and quoting. */
#include "formats/formats.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { LONGEST_TITLE = 10 };

size_t count_filled(const struct record *record) {
    size_t filled = 0;
    for (size_t i = 0; i < record->starts.count; i++)
        filled += record_field(record, i)[strspn(record_field(record, i), " \t")] != '\0';
    return filled;
}

enum read_result next_filled(struct input *input, char separator, struct record *record,
                             struct error *error) {
    enum read_result result;
    do
        result = read_record(input, separator, record, error);
    while (result == READ_OK && count_filled(record) == 0);
    return result;
}

/* What the start of a file looks like, if it is cut at one separator. */
static struct table_layout try_separator(struct file_reader *file, char separator) {
    struct input *ahead = input_preview(file->input);
    struct table_layout guess = {separator};
    struct record record = {0};
    struct error ignored;
    bool follows_title = true;
    for (size_t row = 0;
         row < ROWS_SAMPLED && next_filled(ahead, separator, &record, &ignored) == READ_OK; row++) {
        /* A header may follow only title rows, which have one cell. So a later row of data that
         * reads like a header is not taken for one. */
        bool may_be_header =
            row == 0 || (follows_title && row <= LONGEST_TITLE && count_filled(&record) > 1);
        if (may_be_header && !(guess.has_known_header && guess.fields > 1) &&
            looks_like_header(file, &record))
            guess = (struct table_layout){.separator = separator,
                                          .has_known_header = true,
                                          .title_rows = row,
                                          .fields = record.starts.count};
        else if (row == 0)
            guess.fields = record.starts.count;
        follows_title &= count_filled(&record) == 1 || *record_field(&record, 0) == '#';
        guess.agreeing += record.starts.count == guess.fields;
    }
    record_free(&record);
    free(ahead);
    return guess;
}

static double merit(struct table_layout guess) {
    return 1e6 * guess.has_known_header + 1e3 * (guess.fields > 1) + (double)guess.agreeing;
}

struct table_layout guess_layout(struct file_reader *file, char separator) {
    const char *name = strrchr(file->input->name, '.');
    const char *candidates = name && !strcasecmp(name, ".csv") ? ",;\t|" : "\t,;|";
    struct table_layout best = try_separator(file, separator ? separator : *candidates);
    while (!separator && *++candidates) {
        struct table_layout other = try_separator(file, *candidates);
        best = merit(other) > merit(best) ? other : best;
    }
    return best;
}

bool looks_like_table(struct file_reader *file) {
    struct table_layout guess = guess_layout(file, 0);
    return guess.has_known_header && guess.fields > 1 && guess.agreeing > 1;
}

/* Spreadsheets, pandas and R quote a TSV's fields, while GLUE and most scripts leave a quote as
 * text. Only the whole file can tell which; a pipe has to be judged by its start. */
void detect_tsv_quoting(struct file_reader *file) {
    const char *format = file->dataset->format;
    if (format && !strcmp(format, "tsv"))
        return;
    struct stat status;
    struct error ignored;
    struct input *whole = fstat(file->input->descriptor, &status) == 0 && S_ISREG(status.st_mode)
                              ? input_open(file->input->name, file->dataset->encoding, &ignored)
                              : NULL;
    struct input *start = whole ? NULL : input_preview(file->input);
    file->input->has_quoted_tsv = is_quoted_tsv(whole ? whole : start);
    if (whole)
        input_close(whole);
    free(start);
}
