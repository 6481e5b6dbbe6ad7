/* A cache file holds the examples' numbers, their starts, a trailer, and the CRC-32 of all those.
 * It gets its name only when it is complete. */
#include "batch/example_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

enum { DEFAULT_GB = 20, ABANDONED_SECONDS = 24 * 60 * 60 };

struct trailer {
    uint64_t number_count, example_count;
    struct totals totals;
    struct reading_report report;
};

static bool map_file(int file, struct examples *examples) {
    struct stat status;
    struct trailer trailer;
    uint32_t sum;
    if (fstat(file, &status) != 0 || (size_t)status.st_size < sizeof trailer + sizeof sum)
        return false;
    size_t size = (size_t)status.st_size, summed = size - sizeof sum;
    unsigned char *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
    if (bytes == MAP_FAILED)
        return false;
    memcpy(&sum, bytes + summed, sizeof sum);
    memcpy(&trailer, bytes + summed - sizeof trailer, sizeof trailer);
    if (crc32_z(0, bytes, summed) != sum ||
        summed != 4 * trailer.number_count + 8 * trailer.example_count + sizeof trailer) {
        munmap(bytes, size);
        return false;
    }
    examples_free(examples);
    *examples = (struct examples){
        .numbers = {(void *)bytes, trailer.number_count},
        .starts = {(void *)(bytes + 4 * trailer.number_count), trailer.example_count},
        .totals = trailer.totals,
        .report = trailer.report,
        .mapped_bytes = size};
    return true;
}

bool map_cached_examples(const char *path, struct examples *examples) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool ok = map_file(file, examples);
    if (ok)
        futimens(file, NULL); /* the oldest entries are removed first */
    else if (unlink(path) == 0)
        say("warning: the cached tokens in '%s' are damaged, and will be made again", path);
    close(file);
    return ok;
}

struct entry {
    char *path;
    struct stat status;
};

static int newest_first(const void *left, const void *right) {
    struct timespec a = ((const struct entry *)left)->status.st_mtim,
                    b = ((const struct entry *)right)->status.st_mtim;
    return a.tv_sec != b.tv_sec ? (a.tv_sec < b.tv_sec) - (a.tv_sec > b.tv_sec)
                                : (a.tv_nsec < b.tv_nsec) - (a.tv_nsec > b.tv_nsec);
}

/* Removes the entries that are past the limit, and what crashed writers left. A program that has
 * one mapped keeps it until it ends. */
static void trim_cache(const struct cache_writer *writer) {
    path_list names = list_folder(writer->folder);
    ARRAY(struct entry) entries = {0};
    for (size_t i = 0; i < names.count; i++) {
        struct entry entry = {join_path(writer->folder, names.items[i])};
        if (strspn(names.items[i], "0123456789abcdef") == 64 &&
            stat(entry.path, &entry.status) == 0)
            APPEND(entries, entry);
        else
            free(entry.path);
    }
    if (entries.count)
        qsort(entries.items, entries.count, sizeof(struct entry), newest_first);
    double bytes = 0;
    for (const struct entry *entry = entries.items; entry < entries.items + entries.count;
         entry++) {
        bool is_whole = !strchr(strrchr(entry->path, '/'), '.');
        bytes += is_whole ? (double)entry->status.st_size : 0;
        if (is_whole ? bytes > writer->most_bytes && strcmp(entry->path, writer->path) != 0
                     : time(NULL) - entry->status.st_mtime > ABANDONED_SECONDS)
            unlink(entry->path);
        free(entry->path);
    }
    free(entries.items);
    free_paths(&names);
}

bool cache_writer_wait_turn(struct cache_writer *writer, struct error *error) {
    const char *limit = getenv("GINC_CACHE_GB");
    double gigabytes = DEFAULT_GB;
    if (limit && *limit && !(parse_decimal(limit, &gigabytes) && gigabytes >= 0))
        return fail(error, "GINC_CACHE_GB must be a number of gigabytes, not '%s'", limit);
    writer->most_bytes = 1e9 * gigabytes;
    writer->folder = format_string("%s", writer->path);
    *strrchr(writer->folder, '/') = '\0';
    struct error ignored;
    make_folders(writer->folder, &ignored);
    writer->lock_path = format_string("%s.lock", writer->path);
    /* Where there are no locks, two processes only do the work twice. */
    writer->lock = open(writer->lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (writer->lock >= 0 && flock(writer->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        say("waiting for another process to finish %s", writer->path);
        flock(writer->lock, LOCK_EX);
    }
    return true;
}

/* Where the cache cannot be written, a temporary file serves for this run, and `*name` is null. */
static FILE *open_partial(const char *path, char **name) {
    int file = mkostemp(*name = format_string("%s.XXXXXX", path), O_CLOEXEC);
    if (file >= 0)
        return fdopen(file, "w+b");
    free(*name);
    *name = NULL;
    return tmpfile();
}

bool cache_writer_open(struct cache_writer *writer, struct error *error) {
    say("tokenising into %s", writer->folder);
    writer->numbers = open_partial(writer->path, &writer->partials[0]);
    writer->starts = open_partial(writer->path, &writer->partials[1]);
    return (writer->numbers && writer->starts) || fail_errno(error, "write", writer->path);
}

/* The sum is of what was in memory, so it also shows a write that went wrong. */
static void put(FILE *file, uint32_t *sum, const void *bytes, size_t count) {
    if (count == 0)
        return;
    *sum = (uint32_t)crc32_z(*sum, bytes, count);
    fwrite(bytes, 1, count, file);
}

void cache_writer_take(struct cache_writer *writer, struct examples *examples) {
    for (size_t i = 0; i < examples->starts.count; i++)
        examples->starts.items[i] += writer->number_count;
    put(writer->starts, &writer->starts_sum, examples->starts.items, 8 * examples->starts.count);
    put(writer->numbers, &writer->sum, examples->numbers.items, 4 * examples->numbers.count);
    writer->number_count += examples->numbers.count;
    writer->example_count += examples->starts.count;
    examples_clear(examples);
}

static bool write_end(struct cache_writer *writer, const struct examples *examples) {
    FILE *file = writer->numbers;
    struct trailer trailer = {.number_count = writer->number_count + writer->number_count % 2,
                              .example_count = writer->example_count,
                              .totals = examples->totals,
                              .report = examples->report};
    put(file, &writer->sum, &(int32_t){0}, 4 * (writer->number_count % 2)); /* aligns the starts */
    if (fflush(writer->starts) != 0 || ferror(writer->starts))
        return false;
    rewind(writer->starts);
    char block[1 << 16];
    for (size_t count; (count = fread(block, 1, sizeof block, writer->starts));)
        fwrite(block, 1, count, file);
    writer->sum = (uint32_t)crc32_combine(writer->sum, writer->starts_sum,
                                          (z_off_t)(8 * writer->example_count));
    put(file, &writer->sum, &trailer, sizeof trailer);
    fwrite(&writer->sum, sizeof writer->sum, 1, file);
    return !ferror(file) && !ferror(writer->starts) && fflush(file) == 0 &&
           fsync(fileno(file)) == 0;
}

bool cache_writer_finish(struct cache_writer *writer, struct examples *examples,
                         struct error *error) {
    if (!write_end(writer, examples))
        return fail_errno(error, "write", writer->path);
    if (!map_file(fileno(writer->numbers), examples))
        return fail(error, "the tokens that were written to '%s' do not read back", writer->folder);
    if (writer->partials[0] && rename(writer->partials[0], writer->path) == 0)
        trim_cache(writer);
    else
        say("cannot keep the tokens in '%s', so the next run will make them again", writer->path);
    return true;
}

void cache_writer_close(struct cache_writer *writer) {
    FILE *files[] = {writer->numbers, writer->starts};
    for (size_t i = 0; i < 2; i++) {
        if (files[i])
            fclose(files[i]);
        if (writer->partials[i])
            unlink(writer->partials[i]);
        free(writer->partials[i]);
    }
    if (writer->lock_path && writer->lock >= 0) {
        unlink(writer->lock_path);
        close(writer->lock);
    }
    free(writer->lock_path);
    free(writer->folder);
    free(writer->path);
}
