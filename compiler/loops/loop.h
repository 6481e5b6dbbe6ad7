/* loop.h: the elementwise ops of one group, as a function of a block of elements. It names no
 * tensor, so equal groups, such as those of each layer, share one. */
#pragma once

#include "loops/fuse.h"
#include "support/text.h"

/* Which element of a tensor goes with element (row, column) of the loop. */
enum access {
    ACCESS_SINGLE,
    ACCESS_BY_ROW,
    ACCESS_BY_COLUMN,
    ACCESS_EACH,
    ACCESS_COLUMN_SUMS, /* none: what is stored is added to its column's sum */
};

struct loop_arg {
    const char *name;
    struct shape shape; /* of the first user's tensor; for comments */
    enum access access;
    enum scalar_type type;
    enum ginc_dtype dtype;          /* in memory */
    struct scalar *loaded, *stored; /* either may be null; all loads come before any store */
};

struct loop {
    const char *name;
    const char *steps;          /* such as "add_bias, gelu" */
    const char *scope, *kernel; /* of its first user; the second may be null */
    struct span span;
    size_t cols;
    bool takes_whole_rows;
    bool is_batched; /* it takes tensors of many sizes in one launch; `cols` is its first user's */
    LIST(struct loop_arg) args; /* results first */
    struct body body;
    size_t users;
};

struct built_loop {
    struct loop *loop;
    node_list args;
    struct node *kernel_target; /* the result that the kernel can write into, saving a tensor */
};

/* Whether the group, which updates a table, has a shorter form for idle rows: those whose gradient
 * and state are zeros. It has if there is state, and that does not depend on the weights. */
bool has_idle_loop(const struct group *group);

enum loop_form { PLAIN_LOOP, IDLE_LOOP /* it stores the weights alone */, BATCHED_LOOP };

struct built_loop build_loop(struct arena *arena, const struct schedule *schedule,
                             const struct group *group, enum loop_form form);
/* Bytes that are equal for loops that do the same. */
void add_loop_signature(struct text *out, const struct loop *loop);
