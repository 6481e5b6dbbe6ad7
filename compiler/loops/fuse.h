/* fuse.h: cuts a graph into groups, each of which becomes one call: a kernel, elementwise ops of
 * one shape, or a kernel with elementwise ops as its epilogue or prologue. An elementwise op joins
 * the earliest group that it can, so it meets its input while that is in cache. Fusion never
 * changes a bit of any result. */
#pragma once

#include "graph/graph.h"

struct group {
    struct node *kernel; /* may be null */
    node_list members;   /* the elementwise ops, in order */
    node_list aliases;   /* the views and joins that are complete once it has run */
    size_t index;
};

struct schedule {
    const struct graph *graph;
    LIST(struct group *) groups; /* in the order to run them */
    /* By node id. */
    struct group *
        *group_of; /* null for leaves, constants and what is recomputed where it is read */
    size_t *uses;  /* by live nodes; being an output or stored counts as one */
};

enum fusion {
    FUSE_NOTHING,
    FUSE_TO_SAVE_ARITHMETIC,
    /* The backward pass works out a function of one saved tensor, such as a derivative, where it is
     * read, rather than have the forward pass store that too. */
    FUSE_TO_SAVE_BYTES,
};

struct schedule fuse(const struct graph *g, enum fusion fusion);

/* Whether anything outside the node's own group reads it. */
bool is_needed_outside(const struct schedule *schedule, const struct node *node);
bool is_recomputed(const struct schedule *schedule, const struct node *node);
