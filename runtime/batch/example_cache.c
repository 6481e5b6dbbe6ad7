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

enum { SMALLEST_CACHED_BYTES = 8 << 20, LAYOUT_VERSION = 2 };

struct trailer {
    uint64_t number_count, example_count;
    struct totals totals;
};

static void add_key(byte_array *key, const char *text) {
    append_bytes(key, text ? text : "\1", text ? strlen(text) + 1 : 1);
}

static void describe_settings(byte_array *key, const struct example_maker *maker,
                              const struct ginc_dataset *data) {
    const struct ginc_program *program = maker->program;
    const struct ginc_task *task = maker->task;
    char *numbers = format_string(
        "%d %d %zu %zu %zu %zu %d %d %zu %zu %zu %d %a %d", LAYOUT_VERSION, (int)maker->purpose,
        program->settings.max_length, task->text_count, task->label_count, task->doc_stride,
        task->is_multi_label, task->has_sentence_task, data->text[0].number, data->text[1].number,
        data->label.number, (int)data->header, data->validation_fraction, data->is_held_out);
    const char *texts[] = {
        numbers,
        program->ginc_version,
        task->kind->name,
        program->tokenizer.json,
        strstr(program->tokenizer.config, "split_special_tokens\": true") ? "split" : NULL,
        token_text(maker->tokenizer, maker->tokenizer->end_id),
        data->format,
        data->encoding,
        data->text[0].name,
        data->text[1].name,
        data->label.name};
    for (size_t i = 0; i < sizeof texts / sizeof texts[0]; i++)
        add_key(key, texts[i]);
    for (size_t i = 0; task->labels && i < task->label_count; i++)
        add_key(key, task->labels[i]);
    append_bytes(key, program->tokenizer.model, program->tokenizer.model_bytes);
    free(numbers);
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
        describe_settings(&key, maker, dataset);
        for (size_t i = 0; ok && i < files.count; i++) {
            struct digest content = {""};
            ok = sha256_of_file(files.items[i], &content, error);
            add_key(&key, content.text);
            add_key(&key, strchr(basename(files.items[i]), '.')); /* it may decide the format */
        }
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
                              .totals = examples->totals};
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
