/* lookahead.h: cache lines that will be wanted soon. The register tile prefetches them one by
 * one between its multiply-adds, so loads and arithmetic overlap. Hardware prefetchers cannot do
 * this: a block of a matrix is many short runs, each on another page. */
#pragma once

#include "kernels/kernel.h"
#include "kernels/vector.h"

enum {
    LINE_BYTES = 64,
    LINE_FLOATS = LINE_BYTES / sizeof(float),
    MOST_LINES_AHEAD = 2560,
    LINES_AT_ONCE = 4, /* addresses that one vector store appends to the list */
    PLACE_BITS = 16,
};

struct lookahead {
    size_t count;
    size_t place, pace; /* an index into `lines`, and its step, with PLACE_BITS bits of fraction */
    uintptr_t lines[MOST_LINES_AHEAD + LINES_AT_ONCE];
};

static inline struct patch patch_of(struct view view, struct ginc_block block) {
    int halving = view.dtype >= GINC_BF16;
    return (struct patch){.first = (float *)view.data +
                                   ((block.top * view.cols + block.left) >> halving),
                          .rows = block.bottom - block.top,
                          .cols = (block.right - block.left) >> halving,
                          .stride = view.cols >> halving};
}

/* The vector that starts at that column of the patch's matrix. */
INLINE vec load_from(struct patch patch, size_t row, size_t col, enum ginc_dtype dtype) {
    return vec_load_as(
        (const char *)(patch.first + row * patch.stride) + col * ginc_dtype_bytes(dtype), dtype);
}

INLINE size_t cols_of(struct patch patch, enum ginc_dtype dtype) {
    return dtype >= GINC_BF16 ? 2 * patch.cols : patch.cols;
}

/* Takes up to `rows` rows off the top. */
INLINE struct patch take_rows(struct patch *patch, size_t rows) {
    struct patch taken = *patch;
    taken.rows = min_size(rows, patch->rows);
    patch->rows -= taken.rows;
    if (patch->rows)
        patch->first += rows * patch->stride;
    return taken;
}

/* These two prefetch at once, for code outside the register tile. */
INLINE void fetch_row(struct patch patch, size_t row) {
    for (size_t j = 0; row < patch.rows && j < patch.cols; j += LINE_FLOATS)
        __builtin_prefetch(patch.first + row * patch.stride + j);
}

INLINE void fetch_patch(struct patch patch) {
    for (size_t row = 0; row < patch.rows; row++)
        fetch_row(patch, row);
}

/* By now the tile has pushed the list out of the first-level cache. Stores would bring it back a
 * line at a time, so this asks for all of it at once. */
INLINE void clear_lookahead(struct lookahead *ahead) {
    for (size_t i = 0; i < ahead->count; i += LINE_BYTES / sizeof(uintptr_t))
        __builtin_prefetch(ahead->lines + i);
    ahead->count = 0;
}

/* Appends the patch's lines to the list. Rows that do not fit are left out. */
INLINE void look_ahead_to(struct lookahead *ahead, struct patch patch) {
    typedef uintptr_t addresses __attribute__((vector_size(LINES_AT_ONCE * sizeof(uintptr_t))));
    size_t count = ahead->count;
    uintptr_t row = (uintptr_t)patch.first;
    size_t lines = divide_up(row % LINE_BYTES + patch.cols * sizeof(float), LINE_BYTES);
    for (size_t i = 0; i < patch.rows && count + lines <= MOST_LINES_AHEAD; i++) {
        addresses next = (addresses){0, 1, 2, 3} * (uintptr_t)LINE_BYTES + row;
        for (size_t j = 0; j < lines; j += LINES_AT_ONCE) {
            memcpy(ahead->lines + count + j, &next, sizeof next);
            next += (uintptr_t)LINES_AT_ONCE * LINE_BYTES;
        }
        count += lines;
        row += patch.stride * sizeof(float);
    }
    ahead->count = count;
}

/* Sets the pace at which so many prefetches get through the whole list. */
INLINE void spread_over(struct lookahead *ahead, size_t fetches) {
    ahead->lines[ahead->count] = (uintptr_t)ahead; /* a harmless line, if the list is empty */
    ahead->place = 0;
    ahead->pace = (ahead->count << PLACE_BITS) / max_size(fetches, 1);
}

INLINE void fetch_line(uintptr_t address) {
    __builtin_prefetch((const void *)address); // NOLINT(performance-no-int-to-ptr)
}

/* Prefetches what load_from would read. The row may be past the patch's end. */
INLINE void fetch_from(struct patch patch, size_t row, size_t col, enum ginc_dtype dtype) {
    fetch_line((uintptr_t)patch.first + row * patch.stride * sizeof(float) +
               col * ginc_dtype_bytes(dtype));
}

/* Prefetches a patch a line at a time. Past its end, it stays on the last row. */
struct fetcher {
    struct patch rest;
    size_t column;
};

INLINE void fetch_next(struct fetcher *fetcher) {
    fetch_line((uintptr_t)fetcher->rest.first + fetcher->column * sizeof(float));
    fetcher->column += LINE_FLOATS;
    if (fetcher->column >= fetcher->rest.cols) {
        fetcher->column = 0;
        take_rows(&fetcher->rest, 1);
    }
}
