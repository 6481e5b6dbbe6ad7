/* Goes through a data set's files, each with the reader for its format. */
#include "formats/formats.h"
#include "support/files.h"
#include "support/random.h"

#include <glob.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

struct row_reader {
    struct ginc_dataset dataset;
    struct row_request request;
    path_list paths;
    size_t opened, rows, rows_in_file;
    struct file_reader file;
};

static bool add_files(const char *path, path_list *paths, struct error *error) {
    if (!strpbrk(path, "*?[") || path_exists(NULL, path)) {
        APPEND(*paths, format_string("%s", path));
        return true;
    }
    glob_t found;
    bool ok = glob(path, 0, NULL, &found) == 0 || fail(error, "no file matches '%s'", path);
    for (size_t i = 0; ok && i < found.gl_pathc; i++)
        APPEND(*paths, format_string("%s", found.gl_pathv[i]));
    globfree(&found);
    return ok;
}

bool list_files(const struct ginc_dataset *dataset, const char *data_dir, path_list *paths,
                struct error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i <= dataset->more_path_count; i++) {
        char *path = join_path(data_dir, i ? dataset->more_paths[i - 1] : dataset->path);
        ok = add_files(path, paths, error);
        free(path);
    }
    return ok;
}

static const char *format_by_name(const char *path) {
    static const char *const known[][2] = {
        {".csv", "csv"},     {".tsv", "tsv"},     {".json", "json"},   {".jsonl", "json"},
        {".ndjson", "json"}, {".conll", "conll"}, {".conllu", "conll"}};
    size_t length = strlen(path);
    length -= length > 3 && !strcasecmp(path + length - 3, ".gz") ? 3 : 0;
    for (size_t i = 0; i < sizeof known / sizeof known[0]; i++) {
        size_t size = strlen(known[i][0]);
        if (length >= size && !strncasecmp(path + length - size, known[i][0], size))
            return known[i][1];
    }
    return NULL;
}

/* Whether the input starts with an object's first key, which may be inside an array. */
static bool looks_like_json(struct input *input) {
    struct input *ahead = input_preview(input);
    char seen[4] = "";
    for (int c, count = 0; count < 3 && (c = input_next(ahead)) != END_OF_INPUT;)
        if (!strchr(" \t\n", c))
            seen[count++] = (char)c;
    free(ahead);
    return !strncmp(seen, "{\"", 2) || !strcmp(seen, "[{\"");
}

static const char *detect_format(struct file_reader *file) {
    if (looks_like_tfrecord(file->input))
        return "tfrecord";
    const char *named = format_by_name(file->input->name);
    if (looks_like_json(file->input))
        return "json";
    if (file->request.kind == ROWS_OF_WORDS && (!named || !strcmp(named, "tsv")) &&
        looks_like_conll(file))
        return "conll";
    if (named || looks_like_table(file))
        return named ? named : "table";
    if (file->request.kind == ROWS_OF_WORDS && file->request.needs_labels)
        return "conll";
    return file->request.needs_labels ? "table" : "text";
}

static void close_file(struct file_reader *file) {
    if (file->input)
        input_close(file->input);
    record_free(&file->record);
    record_free(&file->header);
    free(file->fields[0].items);
    free(file->fields[1].items);
    free(file->numbers.items);
    json_decref(file->pending);
    *file = (struct file_reader){0};
}

static bool open_next_file(struct row_reader *reader, struct error *error) {
    struct file_reader *file = &reader->file;
    const struct ginc_dataset *dataset = &reader->dataset;
    close_file(file);
    *file = (struct file_reader){
        .dataset = dataset,
        .request = reader->request,
        .input = input_open(reader->paths.items[reader->opened++], dataset->encoding, error)};
    reader->rows_in_file = 0;
    if (!file->input)
        return false;
    const char *format = dataset->format ? dataset->format : detect_format(file);
    if (!strcmp(format, "tfrecord"))
        open_tfrecord(file);
    else if (!strncmp(format, "json", 4) || !strcmp(format, "squad"))
        open_json(file);
    else if (!strncmp(format, "conll", 5))
        open_conll(file);
    else if (!strcmp(format, "text"))
        open_lines(file);
    else
        return open_table(file, dataset->format && !strcmp(format, "tsv") ? '\t' : 0, error);
    return strcmp(format, "text") != 0 || !file->request.needs_labels ||
           fail(error, "%s: plain text has no labels", file->input->name);
}

struct row_reader *rows_open(const struct ginc_dataset *dataset, const char *data_dir,
                             struct row_request request, struct error *error) {
    struct row_reader *reader = allocate(1, sizeof *reader);
    reader->dataset = *dataset;
    reader->request = request;
    if (list_files(dataset, data_dir, &reader->paths, error) && open_next_file(reader, error))
        return reader;
    rows_close(reader);
    return NULL;
}

struct row_reader *rows_open_stdin(size_t text_count, struct error *error) {
    struct row_reader *reader = allocate(1, sizeof *reader);
    reader->file.input = input_open(NULL, NULL, error);
    open_lines(&reader->file);
    if (text_count == 2) {
        reader->file.separator = '\t';
        reader->file.columns = (struct columns){.count = 2, .text_count = 2, .text = {0, 1}};
    }
    return reader;
}

void rows_close(struct row_reader *reader) {
    close_file(&reader->file);
    free_paths(&reader->paths);
    free(reader);
}

bool rows_would_wait(struct row_reader *reader) {
    return input_would_wait(reader->file.input);
}

/* Holds out one random row from each run of 1 / fraction rows. So the share is exact, the rows are
 * spread through a sorted file, and a periodic pattern in the file cannot bias them. */
static bool is_held_out(size_t row, double fraction) {
    double stretch = floor((double)row * fraction);
    uint64_t first = (uint64_t)ceil(stretch / fraction),
             end = (uint64_t)ceil((stretch + 1) / fraction);
    return end > first && row == first + derive_key(0, (uint64_t)stretch) % (end - first);
}

enum read_result rows_next(struct row_reader *reader, struct row *row, struct error *error) {
    struct file_reader *file = &reader->file;
    double fraction = reader->dataset.validation_fraction;
    for (;;) {
        *row = (struct row){.path = file->input->name};
        enum read_result result = file->next(file, row, error);
        if (result == READ_OK) {
            reader->rows_in_file++;
            if (fraction == 0 ||
                is_held_out(reader->rows++, fraction) == reader->dataset.is_held_out)
                return READ_OK;
        } else if (result == READ_ENDED && reader->rows_in_file == 0 && reader->paths.count) {
            fail(error, "%s: the file %s", row->path,
                 file->columns.has_header ? "has a header but no rows" : "is empty");
            return READ_FAILED;
        } else if (result == READ_FAILED || reader->opened == reader->paths.count) {
            return result;
        } else if (!open_next_file(reader, error)) {
            return READ_FAILED;
        }
    }
}

void append_item(byte_array *list, const char *item) {
    append_bytes(list, item, strlen(item));
    append_bytes(list, &(char){ITEM_END}, 1);
}

struct item first_item(const char *field) {
    return (struct item){.rest = field,
                         .is_listed = *field && field[strlen(field) - 1] == ITEM_END};
}

bool next_item(struct item *item, const char *separators) {
    if (item->is_listed) {
        item->text = item->rest;
        item->length = strcspn(item->text, (char[]){ITEM_END, 0});
        item->rest += item->length + (item->text[item->length] != '\0');
        return *item->text;
    }
    item->text = item->rest;
    while (*item->text && (*item->text == ' ' || strchr(separators, *item->text)))
        item->text++;
    item->length = strcspn(item->text, separators);
    item->rest = item->text + item->length;
    while (item->length && item->text[item->length - 1] == ' ')
        item->length--;
    return *item->text;
}
