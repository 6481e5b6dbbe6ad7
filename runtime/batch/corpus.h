/* corpus.h: a data set's examples. Rows are tokenised in parallel. A large set is written once to
 * the user's cache, under a hash of everything that it depends on, and mapped from there, so its
 * size is not bound by memory. */
#pragma once

#include "batch/examples.h"

#include <stdio.h>

bool read_examples(struct example_maker *maker, const struct ginc_dataset *dataset,
                   const char *data_dir, size_t threads, struct examples *examples,
                   struct error *error);

/* example_cache.c */
struct cache_writer {
    char *path;
    FILE *numbers, *starts;
    uint64_t number_count;
};

/* Leaves `*path` null if the files are too small to be worth caching. Refuses a pipe. */
bool find_cache_path(const struct example_maker *maker, const struct ginc_dataset *dataset,
                     const char *data_dir, char **path, struct error *error);
bool map_cached_examples(const char *path, struct examples *examples);
bool cache_writer_open(struct cache_writer *writer, struct error *error);
/* Moves the examples so far out of memory. Their totals stay. */
void cache_writer_take(struct cache_writer *writer, struct examples *examples);
/* With null `examples`, it only closes. Otherwise it names the file, and maps it into them. */
bool cache_writer_close(struct cache_writer *writer, struct examples *examples,
                        struct error *error);
