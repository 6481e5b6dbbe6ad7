/* CSV, TSV and plain lines, as spreadsheets and people leave them. */
#include "formats/formats.h"

#include <stdlib.h>
#include <string.h>

/* Whether the record repeats the header, as it does where files have been concatenated, perhaps
 * each with its byte-order mark. */
static bool repeats(const struct record *record, const struct record *header) {
    bool is_same = header->starts.count > 1 && record->starts.count >= header->starts.count;
    for (size_t i = 0; is_same && i < header->starts.count; i++) {
        const char *field = record_field(record, i), *name = record_field(header, i);
        field += strncmp(field, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
        is_same = !strcmp(field + strspn(field, " "), name + strspn(name, " "));
    }
    return is_same;
}

static bool is_number(const char *text) {
    return *text && !text[strspn(text, "0123456789+-., ")];
}

/* Whether a space follows each separator, as in "text, label". */
static bool is_spaced(const struct record *header) {
    size_t spaced = 0;
    for (size_t i = 1; i < header->starts.count; i++)
        spaced += *record_field(header, i) == ' ';
    return spaced && spaced + 1 == header->starts.count;
}

static json_t *record_as_json(const struct record *record) {
    json_t *cells = json_array();
    for (size_t i = 0; i < record->starts.count; i++)
        json_array_append_new(cells, json_string_nocheck(record_field(record, i)));
    return cells;
}

/* The rows after the first. The last of a preview may be cut short, so it counts only if alone. */
static void take_sample(struct file_reader *file) {
    struct input *ahead = input_preview(file->input);
    ahead->has_spaced_fields = is_spaced(&file->names);
    struct record record = {0};
    struct error ignored;
    size_t blanks = 0;
    file->sample = json_array();
    while (json_array_size(file->sample) < ROWS_SAMPLED && input_peek(ahead) != END_OF_INPUT) {
        if (read_record(ahead, file->table.separator, &record, &ignored) != READ_OK)
            continue;
        size_t count = json_array_size(file->sample);
        if (!count_filled(&record)) {
            blanks += count > 0;
        } else if (!repeats(&record, &file->names) &&
                   (!count || ahead->line > record.line || input_peek(ahead) != END_OF_INPUT ||
                    file->input->raw_end < RAW_BYTES)) {
            file->table.has_blanks |= blanks > 0;
            json_array_append_new(file->sample, record_as_json(&record));
        }
    }
    record_free(&record);
    free(ahead);
}

/* How the first row's cell in one column compares with those below it. */
struct likeness {
    bool recurs, are_numbers;
    size_t bytes;
};

static struct likeness compare_with_first(const struct file_reader *file, size_t column) {
    const char *first = record_field(&file->names, column);
    struct likeness likeness = {.are_numbers = is_number(first)};
    for (size_t row = 0; row < json_array_size(file->sample); row++) {
        const char *text = sampled_cell(file, row, column).text;
        if (!text)
            continue;
        likeness.recurs |= !strcmp(text, first);
        likeness.are_numbers &= is_number(text);
        likeness.bytes += strlen(text);
    }
    return likeness;
}

/* With two columns and no known name, the label is the column that repeats or holds numbers. The
 * first row is data if its label is like the others, even if that is a word such as "question". */
static ptrdiff_t find_label_without_header(struct file_reader *file, bool has_known_name) {
    const struct ginc_dataset *dataset = file->dataset;
    if (file->names.starts.count != 2 || dataset->header == GINC_HAS_HEADER ||
        (has_known_name && (dataset->text[0].name || dataset->label.name)))
        return NO_COLUMN;
    struct likeness columns[] = {compare_with_first(file, 0), compare_with_first(file, 1)};
    int shorter = columns[1].bytes <= columns[0].bytes;
    struct record text = file->names;
    text.starts.items += !shorter;
    text.starts.count = 1;
    return (columns[shorter].recurs || columns[shorter].are_numbers) &&
                   !columns[!shorter].are_numbers && !looks_like_header(file, &text)
               ? shorter
               : NO_COLUMN;
}

static enum ginc_header detect_header(const struct file_reader *file) {
    const struct ginc_dataset *dataset = file->dataset;
    size_t label = dataset->label.number, count = file->names.starts.count;
    struct likeness given =
        label && label <= count ? compare_with_first(file, label - 1) : (struct likeness){0};
    if (given.recurs)
        return GINC_NO_HEADER;
    const char *name = dataset->text[0].name;
    if ((name && !strchr(name, '{')) || dataset->label.name ||
        looks_like_header(file, &file->names))
        return GINC_HAS_HEADER;
    if (given.are_numbers)
        return GINC_NO_HEADER;
    for (size_t i = 0; i < count; i++)
        if (is_among(record_field(&file->names, i), label_names) &&
            !compare_with_first(file, i).recurs)
            return GINC_HAS_HEADER;
    /* Columns that are given by index lie as they did in the model's own data. */
    return dataset->text[0].number ? file->usual->header : GINC_DETECT_HEADER;
}

/* A row may have or omit empty fields after the last named column. */
static bool check_width(struct file_reader *file, struct error *error) {
    const struct record *record = &file->record;
    char separator = file->table.separator;
    size_t count = record->starts.count, wanted = file->columns.count;
    while (count > wanted && !*record_field(record, count - 1))
        count--;
    if (count >= wanted && count <= file->table.width) {
        file->table.overflowing += count > wanted;
        return true;
    }
    const char *name = separator == '\t'  ? "tab"
                       : separator == ',' ? "comma"
                       : separator == ';' ? "semicolon"
                                          : "bar";
    const char *hint = file->request.kind == ROWS_OF_TEXT && file->columns.has_header
                           ? "; if this is plain text, set Dataset.format = 'text'"
                       : count == wanted + 1 && !strcmp(record_field(record, 0), "1") &&
                               record->line == file->names.line + 1
                           ? "; if R wrote the file, give it row.names = FALSE"
                       : separator != '\t' && count > wanted
                           ? "; quote text that holds the separator"
                           : "";
    return bad_row(file, error, "expected %zu %s-separated fields, found %zu%s", wanted, name,
                   count, hint);
}

static enum read_result read_table_record(struct file_reader *file, struct error *error) {
    const struct record *record = &file->record;
    bool keeps_empty = is_for_prediction(file) && !file->columns.has_word_on_each_row;
    file->table.follows_blank = false;
    for (size_t gaps = 0;;) {
        enum read_result result =
            read_record(file->input, file->table.separator, &file->record, error);
        file->is_bad_row = result == READ_FAILED && record->is_malformed;
        if (result != READ_OK)
            return result;
        bool is_filled = count_filled(record) || (keeps_empty && record->has_quotes);
        if (is_filled && !(file->columns.has_header && repeats(record, &file->names))) {
            file->table.gaps += gaps;
            return READ_OK;
        }
        /* In a sheet of one column, this is how a spreadsheet saves an empty cell. */
        gaps += keeps_empty && file->table.width == 1 && record->bytes.count <= 1;
        file->table.follows_blank |= !is_filled;
        file->table.empty_rows += keeps_empty && !is_filled && record->bytes.count > 1;
    }
}

/* Each row gets a prediction, even one of empty cells, so that the two can be joined by position.
 * Blank lines are not rows, and nor are the empty ones that a spreadsheet leaves at the end. */
static enum read_result next_table_record(struct file_reader *file, struct error *error) {
    enum read_result result = file->table.awaits_turn ? READ_OK : read_table_record(file, error);
    file->line = file->record.line;
    file->table.awaits_turn = file->table.is_empty_row =
        result == READ_OK && file->table.empty_rows;
    if (file->table.is_empty_row) {
        file->line -= file->table.empty_rows--;
        return READ_OK;
    }
    return result != READ_OK || check_width(file, error) ? result : READ_FAILED;
}

static void drop_unnamed_columns(struct file_reader *file) {
    const struct ginc_dataset *dataset = file->dataset;
    struct record *names = &file->names;
    for (size_t count; (count = names->starts.count) > 1 && !*record_field(names, count - 1) &&
                       count > dataset->text[0].number && count > dataset->text[1].number &&
                       count > dataset->label.number;)
        names->starts.count--;
}

/* pandas calls columns that have no names 0, 1 and so on, and writes that as a header. */
static bool numbers_the_columns(const struct file_reader *file) {
    const struct ginc_dataset *dataset = file->dataset;
    bool is_so = file->record.starts.count > 1 && dataset->header != GINC_HAS_HEADER &&
                 !dataset->label.name &&
                 (!dataset->text[0].name || strchr(dataset->text[0].name, '{'));
    for (size_t i = 0; is_so && i < file->record.starts.count; i++) {
        char digits[24];
        snprintf(digits, sizeof digits, "%zu", i);
        is_so = !strcmp(record_field(&file->record, i), digits);
    }
    return is_so;
}

static bool read_first_row(struct file_reader *file, size_t title_rows, struct error *error) {
    enum read_result result = READ_OK;
    for (size_t i = 0; result == READ_OK && i <= title_rows; i++)
        result = next_filled(file->input, file->table.separator, &file->record, error);
    if (result == READ_OK && numbers_the_columns(file))
        result = next_filled(file->input, file->table.separator, &file->record, error);
    if (result != READ_OK)
        return result == READ_ENDED && fail(error, "%s: the file is empty", file->path);
    file->line = file->names.line = file->record.line;
    file->table.width = file->record.starts.count;
    for (size_t i = 0; i < file->table.width; i++)
        record_add(&file->names, record_field(&file->record, i));
    return true;
}

bool open_table(struct file_reader *file, char separator, struct error *error) {
    const struct ginc_dataset *dataset = file->dataset;
    struct table_layout layout = guess_layout(file, separator);
    file->table.separator = layout.separator;
    file->next_record = next_table_record;
    if (layout.separator == '\t')
        detect_tsv_quoting(file);
    file->format = layout.separator == '\t' && !file->input->has_quoted_tsv ? "tsv" : "csv";
    if (!read_first_row(file, dataset->header == GINC_NO_HEADER ? 0 : layout.title_rows, error))
        return false;
    if (layout.has_known_header)
        drop_unnamed_columns(file);
    take_sample(file);

    ptrdiff_t label = find_label_without_header(file, layout.has_known_header);
    enum ginc_header header = label != NO_COLUMN ? GINC_NO_HEADER
                              : dataset->header  ? dataset->header
                                                 : detect_header(file);
    if (file->table.width == 1 && file->request.needs_labels && header != GINC_HAS_HEADER)
        return fail(error,
                    "%s:%zu: no comma, semicolon, bar or tab parts the text from its label; save "
                    "the file as CSV",
                    file->path, file->line);
    if (header == GINC_DETECT_HEADER)
        return fail(error,
                    "%s:%zu: cannot tell whether this is a header, as '%.30s' and the rest are not "
                    "usual names; set Dataset.header, or name the columns in Dataset.text and "
                    "Dataset.%s",
                    file->path, file->line, record_field(&file->names, 0),
                    file->request.kind == ROWS_WITH_TARGETS ? "target" : "label");
    if (label != NO_COLUMN && !dataset->label.number && !dataset->text[0].number &&
        !dataset->label.name)
        APPEND(file->columns.labels, (size_t)label);
    file->columns.has_header = header == GINC_HAS_HEADER;
    file->holds_record = !file->columns.has_header;
    if (file->columns.has_header) {
        drop_unnamed_columns(file);
        file->input->has_spaced_fields = is_spaced(&file->names);
    } else {
        json_array_insert_new(file->sample, 0, record_as_json(&file->record));
    }
    file->columns.count = file->names.starts.count;
    return settle_columns(file, error);
}

static enum read_result next_line(struct file_reader *file, struct row *row, struct error *error) {
    bool skips_blanks = file->request.is_t5x && file->request.kind == ROWS_OF_TEXT;
    enum read_result result;
    do
        result = read_record(file->input, file->table.separator, &file->record, error);
    while (result == READ_OK && skips_blanks && is_blank(record_field(&file->record, 0)));
    row->line = file->line = file->record.line;
    if (result != READ_OK || !check_width(file, error))
        return result == READ_OK ? READ_FAILED : result;
    for (size_t i = 0; i < file->columns.count; i++)
        row->text[i] = record_field(&file->record, i);
    if (file->request.kept_count) {
        json_decref(file->kept);
        row->kept = file->kept = json_pack("{ss}", "text", row->text[0]);
    }
    if (file->line_template)
        row->text[0] = fill_template(file->line_template, row->text[0], !file->request.is_t5x,
                                     &file->texts[0]);
    if (file->request.keeps_line_ends) {
        byte_array *line = &file->texts[0];
        line->count = 0;
        append_bytes(line, row->text[0], strlen(row->text[0]));
        append_bytes(line, "\n", file->input->line > row->line);
        row->text[0] = line->items;
        row->is_line = true;
    }
    return READ_OK;
}

bool open_lines(struct file_reader *file, struct error *error) {
    file->table.separator = '\n';
    file->columns.count = file->table.width = 1;
    file->next = next_line;
    for (size_t i = 0; i < file->request.kept_count; i++)
        if (strcmp(file->request.kept[i], "text") != 0)
            return fail(error, "%s: plain text has no column '%s'; --keep=text keeps each line",
                        file->path, file->request.kept[i]);
    return !file->request.needs_labels || fail(error, "%s: plain text has no labels", file->path);
}
