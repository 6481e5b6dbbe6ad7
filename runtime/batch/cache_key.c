/* What a data set's examples depend on, and whether its files stay as they were while it is read.
 */
#include "batch/example_cache.h"
#include "batch/task_kind.h"
#include "storage/hub_cache.h"
#include "support/hashes.h"
#include "support/random.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { SMALLEST_CACHED_BYTES = 8 << 20, LAYOUT_VERSION = 9 };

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
        "%d %a %d %d %d %zu %zu", (int)data->header, data->validation_fraction, data->is_held_out,
        data->skips_bad_rows, data->is_other_file, data->more_label_count, data->target_path_count);
    add_keys(key, (const char *[]){numbers, data->format, data->encoding, data->label_type}, 4);
    add_key(key, data->head);
    add_keys(key, data->skip_labels, data->skip_label_count);
    add_keys(key, data->detected, data->detected_count);
    add_column(key, data->text[0]);
    add_column(key, data->text[1]);
    add_column(key, data->target);
    add_column(key, data->label);
    for (size_t i = 0; i < data->more_label_count; i++)
        add_column(key, data->more_labels[i]);
    for (size_t i = 0; i < data->negative_count; i++)
        add_column(key, data->negatives[i]);
    free(numbers);
}

static void describe_maker(byte_array *key, const struct example_maker *maker) {
    const struct ginc_program *program = maker->program;
    const struct ginc_task *task = maker->task;
    char *numbers = format_string(
        "%d %d %zu %zu %zu %zu %zu %zu %d %d", LAYOUT_VERSION, (int)maker->purpose,
        most_tokens(maker), most_target_tokens(maker), task->piece_length, task->text_count,
        task->label_count, task->doc_stride, task->is_multi_label, task->has_sentence_task);
    const char *texts[] = {numbers, program->ginc_version, task->kind->name,
                           program->tokenizer.json, program->tokenizer.config};
    add_keys(key, texts, sizeof texts / sizeof texts[0]);
    add_keys(key, task->labels, task->labels ? task->label_count : 0);
    append_bytes(key, &task->max_mentions, sizeof task->max_mentions);
    append_bytes(key, &task->pools_by_mean, sizeof task->pools_by_mean);
    if (task->kind->reads_groups) {
        char *more = format_string("%zu %d %d %d", task->group_size, task->needs_scores,
                                   task->skips_prompt, task->needs_probabilities);
        add_keys(
            key,
            (const char *[]){more, task->query_prompt, task->document_prompt, task->default_prompt},
            4);
        free(more);
    }
    append_bytes(key, &task->chats_by_pairs, sizeof task->chats_by_pairs);
    if (task->is_t5x)
        add_key(key, task->lacks_targets ? "T5X's, without targets" : "T5X's");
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

uint64_t stamp_of_files(const struct ginc_dataset *dataset, const char *data_dir) {
    path_list files = {0};
    struct error ignored;
    uint64_t stamp = list_files(dataset, data_dir, &files, &ignored);
    for (size_t i = 0; i < files.count; i++) {
        struct stat status;
        if (stat(files.items[i], &status) != 0 || !S_ISREG(status.st_mode))
            continue;
        const uint64_t parts[] = {status.st_ino, (uint64_t)status.st_size,
                                  (uint64_t)status.st_ctim.tv_sec,
                                  (uint64_t)status.st_ctim.tv_nsec};
        for (size_t j = 0; j < sizeof parts / sizeof parts[0]; j++)
            stamp = derive_key(stamp, parts[j]);
    }
    free_paths(&files);
    return stamp;
}

bool check_unchanged(const struct ginc_dataset *dataset, const char *data_dir, uint64_t stamp,
                     struct error *error) {
    return stamp_of_files(dataset, data_dir) == stamp ||
           fail(error, "'%s' changed while it was being read; start again once it is complete",
                dataset->path);
}
