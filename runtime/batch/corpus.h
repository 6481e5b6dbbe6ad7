/* corpus.h: a data set's examples. Rows are tokenised in parallel. A large set is written once to
 * the user's cache, under a hash of everything that it depends on, and mapped from there, so its
 * size is not bound by memory. */
#pragma once

#include "batch/example_cache.h"

/* Fails if the files change meanwhile. */
bool read_examples(struct example_maker *maker, const struct ginc_dataset *dataset,
                   const char *data_dir, size_t threads, struct examples *examples,
                   struct error *error);
