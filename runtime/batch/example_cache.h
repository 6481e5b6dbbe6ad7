/* example_cache.h: a large data set's examples, in a file of the user's cache. The file is named by
 * a hash of everything that they depend on, and is checked whenever it is mapped. */
#pragma once

#include "batch/examples.h"

/* cache_key.c */
/* Leaves `*path` null if the files are too small to be worth caching. Refuses a pipe. */
bool find_cache_path(const struct example_maker *maker, const struct ginc_dataset *dataset,
                     const char *data_dir, char **path, struct error *error);
/* Any write to one of the files changes it, even one that leaves the same bytes. */
uint64_t stamp_of_files(const struct ginc_dataset *dataset, const char *data_dir);
bool check_unchanged(const struct ginc_dataset *dataset, const char *data_dir, uint64_t stamp,
                     struct error *error);

/* Removes a damaged entry. */
bool map_cached_examples(const char *path, struct examples *examples);

struct cache_writer {
    char *path, *folder, *lock_path, *partials[2];
    int lock;
    double most_bytes; /* of the whole cache */
    FILE *numbers, *starts;
    uint64_t number_count, example_count;
    uint32_t sum, starts_sum;
};

/* Waits for any other process that is making this entry. */
bool cache_writer_wait_turn(struct cache_writer *writer, struct error *error);
bool cache_writer_open(struct cache_writer *writer, struct error *error);
/* Moves the examples so far out of memory. Their totals stay. */
void cache_writer_take(struct cache_writer *writer, struct examples *examples);
/* Names the file, and maps it into `examples`. */
bool cache_writer_finish(struct cache_writer *writer, struct examples *examples,
                         struct error *error);
/* At any stage. It frees `path` too. */
void cache_writer_close(struct cache_writer *writer);
