/* Goes through a data set's files, and leaves out the rows that are not to be given. */
#include "formats/arrow.h"
#include "formats/formats.h"
#include "support/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct row_reader {
    struct ginc_dataset dataset, usual;
    struct row_request request;
    source_list sources;
    size_t opened, rows, rows_in_file, all_rows;
    struct file_reader file;
    struct reading_report report;
    json_t *settings;
};

static void close_file(struct file_reader *file) {
    if (file->input)
        input_close(file->input);
    if (file->targets)
        input_close(file->targets);
    if (file->arrow)
        arrow_close(file->arrow);
    record_free(&file->record);
    record_free(&file->names);
    columns_free(&file->columns);
    for (size_t i = 0; i < sizeof file->texts / sizeof file->texts[0]; i++)
        free(file->texts[i].items);
    free(file->scratch.items);
    free(file->words.bytes.items);
    free(file->labels.bytes.items);
    free(file->values.items);
    free(file->numbers.items);
    free(file->entities.items);
    free(file->owners.items);
    free(file->sentence_starts.items);
    free(file->given_ids[0].items);
    free(file->given_ids[1].items);
    json_decref(file->sample);
    json_decref(file->classes);
    json_decref(file->kept_classes);
    json_decref(file->kept);
    json_decref(file->objects.queue);
    *file = (struct file_reader){0};
}

static bool open_next_file(struct row_reader *reader, struct error *error) {
    struct file_reader *file = &reader->file;
    struct source_file source = reader->sources.items[reader->opened++];
    close_file(file);
    *file = (struct file_reader){.dataset = &reader->dataset,
                                 .usual = &reader->usual,
                                 .request = reader->request,
                                 .doubts = &reader->report.doubts,
                                 .path = source.path,
                                 .target_path =
                                     reader->request.needs_targets ? source.target_path : NULL,
                                 .columns = {.id = NO_COLUMN}};
    reader->rows_in_file = 0;
    if (!open_file(file, source.is_document, error))
        return false;
    if (file->request.needs_entities && !file->columns.entities.count &&
        !file->columns.lacks_labels)
        return fail(error,
                    "%s: the format '%s' has no entities; give JSON with tokens and entities",
                    file->path, file->format);
    if (file->request.takes_groups && file->columns.text_count < 2)
        return fail(error, "%s: this task needs a table or JSON with two texts or more in each row",
                    file->path);
    if (reader->opened == 1)
        describe_file(file, &reader->report);
    return true;
}

static void finish_file(struct row_reader *reader) {
    json_t *own = file_settings(&reader->file), *value;
    reader->report.overflowing += reader->file.table.overflowing;
    reader->report.gaps += reader->file.table.gaps;
    reader->file.table.overflowing = reader->file.table.gaps = 0;
    if (!reader->settings)
        reader->settings = json_incref(own);
    const char *name;
    void *next;
    json_object_foreach_safe(reader->settings, next, name, value) {
        if (!json_equal(value, json_object_get(own, name)))
            json_object_del(reader->settings, name);
    }
    json_decref(own);
}

/* What was detected in the model's own data need not hold for another file. */
static void forget_detected(struct ginc_dataset *dataset) {
    if (is_detected(dataset, "format"))
        dataset->format = NULL;
    if (is_detected(dataset, "encoding"))
        dataset->encoding = NULL;
    if (is_detected(dataset, "header"))
        dataset->header = GINC_DETECT_HEADER;
    if (is_detected(dataset, "text")) {
        dataset->text[0] = dataset->text[1] = (struct ginc_column){0};
        dataset->negative_count = 0;
    }
    if (is_detected(dataset, "label"))
        dataset->label = (struct ginc_column){0};
    if (is_detected(dataset, "label_type"))
        dataset->label_type = NULL;
    if (is_detected(dataset, "target"))
        dataset->target = (struct ginc_column){0};
}

struct row_reader *rows_open(const struct ginc_dataset *dataset, const char *data_dir,
                             struct row_request request, struct error *error) {
    struct row_reader *reader = allocate(1, sizeof *reader);
    reader->dataset = reader->usual = *dataset;
    reader->request = request;
    if (dataset->is_other_file)
        forget_detected(&reader->dataset);
    if (list_sources(&reader->dataset, data_dir, &reader->sources, error) &&
        open_next_file(reader, error))
        return reader;
    rows_close(reader);
    return NULL;
}

struct row_reader *rows_open_stdin(size_t text_count, const char *line_template,
                                   struct error *error) {
    struct row_reader *reader = allocate(1, sizeof *reader);
    struct file_reader *file = &reader->file;
    file->dataset = file->usual = &reader->dataset;
    file->input = input_open(NULL, NULL, error);
    file->path = file->input->name;
    file->format = "text";
    file->line_template = line_template;
    open_lines(file, error);
    if (text_count == 2) {
        file->table.separator = '\t';
        file->columns.count = file->table.width = 2;
    }
    return reader;
}

void rows_close(struct row_reader *reader) {
    close_file(&reader->file);
    free_sources(&reader->sources);
    json_decref(reader->settings);
    free(reader);
}

bool rows_would_wait(struct row_reader *reader) {
    const struct file_reader *file = &reader->file;
    return file->input && file->objects.given == json_array_size(file->objects.queue) &&
           input_would_wait(file->input);
}

const struct reading_report *rows_report(const struct row_reader *reader) {
    return &reader->report;
}

const json_t *rows_settings(const struct row_reader *reader) {
    return reader->settings;
}

bool rows_skim(struct row_reader *reader, struct error *error) {
    for (finish_file(reader); reader->opened < reader->sources.count; finish_file(reader))
        if (!open_next_file(reader, error))
            return false;
    return true;
}

/* Holds out one random row from each run of 1 / fraction rows. So the share is exact, the rows are
 * spread through a sorted file, and a periodic pattern in the file cannot bias them. */
static bool is_held_out(size_t row, double fraction) {
    double stretch = floor((double)row * fraction);
    uint64_t first = (uint64_t)ceil(stretch / fraction),
             end = (uint64_t)ceil((stretch + 1) / fraction);
    return end > first && row == first + derive_key(0, (uint64_t)stretch) % (end - first);
}

/* A row of words also has them as text, with a space between. */
static void join_words(struct file_reader *file, struct row *row) {
    byte_array *text = &file->texts[0];
    text->count = 0;
    append_bytes(text, row->words.first, row->words.bytes);
    for (size_t i = 0; i + 1 < text->count; i++)
        text->items[i] = text->items[i] ? text->items[i] : ' ';
    row->text[0] = text->items;
}

static bool is_wanted(struct row_reader *reader, const struct row *row) {
    const struct ginc_dataset *dataset = &reader->dataset;
    double fraction = dataset->validation_fraction;
    /* Heads must hold out the same rows, even if only one of them finds a row malformed. */
    if (fraction != 0 &&
        is_held_out(dataset->head ? row->number : reader->rows++, fraction) != dataset->is_held_out)
        return false;
    reader->report.unlabelled += row->lacks_labels;
    if (row->lacks_labels)
        return false;
    bool is_skipped = reader->request.needs_labels && !reader->request.needs_entities &&
                      !row->hot_width && has_skipped_label(dataset, row->labels);
    reader->report.skipped += is_skipped;
    return !is_skipped;
}

/* `predict` skips nothing, since its lines are joined to their rows by position. */
static bool skips_failure(struct row_reader *reader, struct error *error) {
    if (!reader->file.is_bad_row || is_for_prediction(&reader->file))
        return false;
    if (!reader->dataset.skips_bad_rows)
        return fail(error, "%s (Dataset.bad_rows = 'skip' leaves such rows out)", error->text);
    struct reading_report *report = &reader->report;
    if (report->malformed++ == 0)
        snprintf(report->first_fault, sizeof report->first_fault, "%.250s", error->text);
    *error->text = '\0';
    return true;
}

enum read_result rows_next(struct row_reader *reader, struct row *row, struct error *error) {
    struct file_reader *file = &reader->file;
    for (;;) {
        *row = (struct row){.path = file->path, .number = reader->all_rows};
        file->is_bad_row = file->is_bare_template = false;
        enum read_result result = file->next(file, row, error);
        reader->rows_in_file += result != READ_ENDED;
        reader->all_rows += result != READ_ENDED;
        if (result == READ_OK && is_wanted(reader, row)) {
            if (row->words.first && !row->text[0])
                join_words(file, row);
            reader->report.blank +=
                (reader->request.needs_labels || reader->request.needs_targets) && row->text[0] &&
                !row->given_ids[0].count && (!*row->text[0] || file->is_bare_template);
            return READ_OK;
        }
        if (result == READ_FAILED && !skips_failure(reader, error))
            return READ_FAILED;
        if (result != READ_ENDED)
            continue;
        if (reader->rows_in_file == 0 && reader->sources.count) {
            fail(error, "%s: the file %s", row->path,
                 file->columns.has_header ? "has a header but no rows" : "is empty");
            return READ_FAILED;
        }
        file->has_ended = true;
        finish_file(reader);
        if (reader->opened == reader->sources.count)
            return READ_ENDED;
        if (!open_next_file(reader, error))
            return READ_FAILED;
    }
}
