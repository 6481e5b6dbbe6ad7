/* shard.h: the rows of every matrix that one of several devices updates, and keeps the optimizer's
 * state for. A tensor of one row is small, so each device updates its own copy of it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct shard {
    size_t index, count; /* a count of 0 or 1 is the whole */
    /* Adds up the devices' values, of which all but one are zero. Called on the main thread. */
    void (*merge)(float *values, size_t count);
};

struct row_range {
    size_t first, end;
};

static inline struct row_range owned_rows(struct shard shard, size_t rows) {
    if (shard.count <= 1 || rows == 1)
        return (struct row_range){0, rows};
    return (struct row_range){rows * shard.index / shard.count,
                              rows * (shard.index + 1) / shard.count};
}

/* The range of a sorted list of a table's rows that the shard owns. */
static inline struct row_range owned_places(struct shard shard, size_t rows, const int32_t *listed,
                                            size_t count) {
    struct row_range owned = owned_rows(shard, rows), places = {0};
    for (size_t i = 0; i < count; i++) {
        places.first += (size_t)listed[i] < owned.first;
        places.end += (size_t)listed[i] < owned.end;
    }
    return places;
}
