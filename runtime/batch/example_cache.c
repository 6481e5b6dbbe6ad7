/* A cache file holds the examples' numbers, their starts, and a trailer. It gets its name only when
 * it is complete, so a crash leaves nothing, and two runs at once merely do the work twice. */
#include "batch/corpus.h"
#include "batch/task_kind.h"
#include "storage/hub_cache.h"
#include "support/files.h"
#include "support/hashes.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SMALLEST_CACHED_BYTES = 8 << 20, LAYOUT_VERSION = 3 };

struct trailer {
    uint64_t number_count, example_count;
    struct totals totals;
    struct reading_report report;
};

static void add_key(byte_array *key, const char *text) {
    append_bytes(key, text ? text : "\1", text ? strlen(text) + 1 : 1);
}

static void add_keys(byte_array *key, const char *const *texts, size_t count) {
    append_bytes(key, &count, sizeof count);
    for (size_t i = 0; i < count; i++)
        add_key(key, texts[i]);
}

static void add_column(byte_array *key, struct ginc_column column) {
    add_key(key, column.name);
    append_bytes(key, &column.number, sizeof column.number);
}

static void describe_dataset(byte_array *key, const struct ginc_dataset *data) {
    char *numbers = format_string(
        "%d %a %d %d %d %zu", (int)data->header, data->validation_fraction, data->is_held_out,
        data->skips_bad_rows, data->is_other_file, data->more_label_count);
    add_keys(key, (const char *[]){numbers, data->format, data->encoding, data->label_type}, 4);
    add_keys(key, data->skip_labels, data->skip_label_count);
    add_keys(key, data->detected, data->detected_count);
    add_column(key, data->text[0]);
    add_column(key, data->text[1]);
    add_column(key, data->target);
    add_column(key, data->label);
    for (size_t i = 0; i < data->more_label_count; i++)
        add_column(key, data->more_labels[i]);
    free(numbers);
}

static void describe_maker(byte_array *key, const struct example_maker *maker) {
    const struct ginc_program *program = maker->program;
    const struct ginc_task *task = maker->task;
    char *numbers =
        format_string("%d %d %zu %zu %zu %zu %d %d", LAYOUT_VERSION, (int)maker->purpose,
                      program->settings.max_length, task->text_count, task->label_count,
                      task->doc_stride, task->is_multi_label, task->has_sentence_task);
    const char *texts[] = {
        numbers,
        program->ginc_version,
        task->kind->name,
        program->tokenizer.json,
        strstr(program->tokenizer.config, "split_special_tokens\": true") ? "split" : NULL,
        token_text(maker->tokenizer, maker->tokenizer->end_id)};
    add_keys(key, texts, sizeof texts / sizeof texts[0]);
    add_keys(key, task->labels, task->labels ? task->label_count : 0);
    append_bytes(key, program->tokenizer.model, program->tokenizer.model_bytes);
    free(numbers);
}

/* A file's ending may decide its format, and in a folder for each class its folder is its label. */
static bool describe_contents(byte_array *key, char *path, struct error *error) {
    struct digest content = {""};
    bool ok = sha256_of_file(path, &content, error);
    add_key(key, content.text);
    add_key(key, strchr(basename(path), '.'));
    add_key(key, basename(dirname(path)));
    return ok;
}

bool find_cache_path(const struct example_maker *maker, const struct ginc_dataset *dataset,
                     const char *data_dir, char **path, struct error *error) {
    path_list files = {0};
    bool ok = list_files(dataset, data_dir, &files, error);
    size_t bytes = 0;
    bool has_pipe = false;
    for (size_t i = 0; ok && i < files.count; i++) {
        struct stat status;
        ok = stat(files.items[i], &status) == 0 || fail_errno(error, "read", files.items[i]);
        has_pipe |= ok && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
        bytes += ok ? (size_t)status.st_size : 0;
    }
    if (ok && has_pipe && maker->purpose == FOR_TRAINING)
        ok = fail(error,
                  "'%s' is a pipe or a device, but training data is read more than once; save it "
                  "to a file",
                  dataset->path);
    if (ok && !has_pipe && bytes >= SMALLEST_CACHED_BYTES) {
        byte_array key = {0};
        describe_maker(&key, maker);
        describe_dataset(&key, dataset);
        for (size_t i = 0; ok && i < files.count; i++)
            ok = describe_contents(&key, files.items[i], error);
        char *folder = user_cache_folder();
        *path = format_string("%s/ginc/examples/%s", folder,
                              sha256_of_bytes(key.items, key.count).text);
        free(folder);
        free(key.items);
    }
    free_paths(&files);
    return ok;
}

static bool map_file(int file, struct examples *examples) {
    struct stat status;
    struct trailer trailer;
    if (fstat(file, &status) != 0 ||
        pread(file, &trailer, sizeof trailer, status.st_size - (off_t)sizeof trailer) !=
            sizeof trailer ||
        (uint64_t)status.st_size !=
            4 * trailer.number_count + 8 * trailer.example_count + sizeof trailer)
        return false;
    int32_t *numbers = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, file, 0);
    if (numbers == MAP_FAILED)
        return false;
    examples_free(examples);
    *examples = (struct examples){
        .numbers = {numbers, trailer.number_count},
        .starts = {(void *)(numbers + trailer.number_count), trailer.example_count},
        .totals = trailer.totals,
        .report = trailer.report,
        .mapped_bytes = (size_t)status.st_size};
    return true;
}

bool map_cached_examples(const char *path, struct examples *examples) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    bool ok = file >= 0 && map_file(file, examples);
    if (file >= 0)
        close(file);
    return ok;
}

/* Where the cache cannot be written, a temporary file serves for this run. */
static FILE *open_unnamed(const char *folder) {
    int file = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    return file >= 0 ? fdopen(file, "w+b") : tmpfile();
}

bool cache_writer_open(struct cache_writer *writer, struct error *error) {
    char *copy = format_string("%s", writer->path), *folder = dirname(copy);
    make_folders(folder, error);
    say("tokenising into %s", folder);
    writer->numbers = open_unnamed(folder);
    writer->starts = open_unnamed(folder);
    free(copy);
    return (writer->numbers && writer->starts) || fail_errno(error, "write", writer->path);
}

void cache_writer_take(struct cache_writer *writer, struct examples *examples) {
    for (size_t i = 0; i < examples->starts.count; i++)
        fwrite(&(uint64_t){writer->number_count + examples->starts.items[i]}, 8, 1, writer->starts);
    if (examples->numbers.count)
        fwrite(examples->numbers.items, 4, examples->numbers.count, writer->numbers);
    writer->number_count += examples->numbers.count;
    examples_clear(examples);
}

static bool finish_file(struct cache_writer *writer, struct examples *examples) {
    FILE *file = writer->numbers;
    struct trailer trailer = {writer->number_count + writer->number_count % 2,
                              .totals = examples->totals, .report = examples->report};
    fwrite(&(int32_t){0}, 4, writer->number_count % 2, file); /* aligns the starts */
    if (fflush(writer->starts) != 0 || ferror(writer->starts))
        return false;
    rewind(writer->starts);
    for (uint64_t start; fread(&start, 8, 1, writer->starts) == 1; trailer.example_count++)
        fwrite(&start, 8, 1, file);
    fwrite(&trailer, sizeof trailer, 1, file);
    if (ferror(file) || ferror(writer->starts) || fflush(file) != 0 || fsync(fileno(file)) != 0)
        return false;
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", fileno(file));
    unlink(writer->path); /* an existing file is either damaged or identical */
    if (linkat(AT_FDCWD, self, AT_FDCWD, writer->path, AT_SYMLINK_FOLLOW) != 0 &&
        !path_exists(NULL, writer->path))
        say("cannot keep the tokens in '%s', so the next run will make them again", writer->path);
    return map_file(fileno(file), examples);
}

bool cache_writer_close(struct cache_writer *writer, struct examples *examples,
                        struct error *error) {
    bool ok =
        !examples || finish_file(writer, examples) || fail_errno(error, "write", writer->path);
    if (writer->numbers)
        fclose(writer->numbers);
    if (writer->starts)
        fclose(writer->starts);
    return ok;
}
