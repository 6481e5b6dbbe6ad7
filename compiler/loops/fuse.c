#include "loops/fuse.h"

#include "support/text.h"

struct fuser {
    struct schedule schedule;
    struct arena *arena;
    enum fusion fusion;
    bool *must_be_stored;       /* a kernel reads it, or it is a result */
    struct group **last_reader; /* of each node */
    node_list spare_list;
};

bool is_recomputed(const struct schedule *schedule, const struct node *node) {
    return node->op->kind == OP_ELEMENTWISE && !schedule->group_of[node->id];
}

bool is_needed_outside(const struct schedule *schedule, const struct node *node) {
    const struct group *group = schedule->group_of[node->id];
    size_t uses_inside = 0;
    for (size_t m = 0; m < group->members.count; m++)
        for (size_t i = 0; i < MAX_INPUTS && group->members.items[m]->in[i]; i++)
            uses_inside += group->members.items[m]->in[i] == node;
    return schedule->uses[node->id] > uses_inside;
}

/* Lists, once each, the tensors that `node` reads, looking through what is recomputed. */
static void list_reads(const struct fuser *fuser, const struct node *node, node_list *reads) {
    for (size_t i = 0; i < MAX_INPUTS && node->in[i]; i++) {
        struct node *x = node->in[i];
        bool is_known = x->op->kind == OP_CONSTANT;
        for (size_t j = 0; j < reads->count; j++)
            is_known |= reads->items[j] == x;
        if (is_recomputed(&fuser->schedule, x))
            list_reads(fuser, x, reads);
        else if (!is_known)
            PUSH(fuser->arena, *reads, x);
    }
}

/* At most what the group's loop will take. */
static size_t count_arguments(struct fuser *fuser, const struct group *group) {
    node_list reads = fuser->spare_list;
    size_t count = 0;
    for (size_t m = 0; m < group->members.count; m++) {
        list_reads(fuser, group->members.items[m], &reads);
        count += is_needed_outside(&fuser->schedule, group->members.items[m]);
    }
    fuser->spare_list = (node_list){reads.items, 0, reads.capacity};
    for (size_t i = 0; i < reads.count; i++)
        count += reads.items[i]->op->kind != OP_ELEMENTWISE ||
                 fuser->schedule.group_of[reads.items[i]->id] != group;
    return count;
}

/* An output, such as the learning rate, can be worked out alone without changing any state. */
static bool gives_output(const struct fuser *fuser, const struct group *group) {
    const struct graph *g = fuser->schedule.graph;
    for (size_t i = 0; i < g->outputs.count; i++)
        if (fuser->schedule.group_of[g->outputs.items[i].node->id] == group)
            return true;
    return false;
}

static bool try_joining(struct fuser *fuser, struct group *group, struct node *node) {
    const struct node *first = group->kernel ? group->kernel : group->members.items[0];
    if (!same_shape(loop_shape(first), loop_shape(node)) ||
        (node->home && gives_output(fuser, group)) ||
        (node->phase == PHASE_RECOMPUTED && first->phase != PHASE_RECOMPUTED) ||
        (group->kernel && (!group->kernel->op->takes_epilogue || first->dtype == GINC_I32)))
        return false;
    PUSH(fuser->arena, group->members, node);
    fuser->schedule.group_of[node->id] = group;
    if (count_arguments(fuser, group) <= GINC_MAX_LOOP_ARGS)
        return true;
    group->members.count--;
    return false;
}

static struct group *later(struct group *a, struct group *b) {
    return !a || (b && b->index > a->index) ? b : a;
}

static bool join_a_group(struct fuser *fuser, struct node *node, const node_list *reads) {
    const struct schedule *schedule = &fuser->schedule;
    struct group *earliest = NULL;
    for (size_t i = 0; i < reads->count; i++)
        earliest = later(earliest, schedule->group_of[reads->items[i]->id]);
    /* A store must wait for every read of the old contents. */
    const struct node *old =
        node->home ? map_get(&schedule->graph->leaves, node->home->name) : NULL;
    if (old)
        earliest = later(earliest, fuser->last_reader[old->id]);
    if (earliest && !(old && earliest->kernel) && try_joining(fuser, earliest, node))
        return true;
    struct group *last =
        schedule->groups.count ? schedule->groups.items[schedule->groups.count - 1] : NULL;
    return last && !last->kernel && equal(last->members.items[0]->scope, node->scope) &&
           try_joining(fuser, last, node);
}

static bool take_prologue(struct fuser *fuser, struct node *kernel) {
    struct schedule *schedule = &fuser->schedule;
    const struct node *first = kernel->op->takes_prologue ? kernel->in[0] : NULL;
    struct group *group = first ? schedule->group_of[first->id] : NULL;
    if (!group || group->kernel || group->index + 1 < schedule->groups.count ||
        gives_output(fuser, group))
        return false;
    group->kernel = kernel;
    schedule->group_of[kernel->id] = group;
    return true;
}

static void start_group(struct fuser *fuser, struct node *node) {
    struct group *group = NEW(fuser->arena, struct group);
    group->index = fuser->schedule.groups.count;
    if (node->op->kind == OP_KERNEL)
        group->kernel = node;
    else
        PUSH(fuser->arena, group->members, node);
    PUSH(fuser->arena, fuser->schedule.groups, group);
    fuser->schedule.group_of[node->id] = group;
}

static void place_alias(struct fuser *fuser, struct node *node) {
    struct group **group_of = fuser->schedule.group_of;
    for (size_t i = 0; i < MAX_INPUTS && node->in[i]; i++)
        group_of[node->id] = later(group_of[node->id], group_of[node->in[i]->id]);
    PUSH(fuser->arena, group_of[node->id]->aliases, node);
}

static bool is_left_to_its_reader(const struct fuser *fuser, const struct node *node,
                                  const node_list *reads) {
    if (fuser->fusion == FUSE_NOTHING || fuser->must_be_stored[node->id])
        return false;
    return node->op->is_recomputed ||
           (fuser->fusion == FUSE_TO_SAVE_BYTES && node->op->kind == OP_ELEMENTWISE &&
            node->phase == PHASE_BACKWARD && fuser->schedule.uses[node->id] == 1 &&
            reads->count == 1 && reads->items[0]->phase != PHASE_BACKWARD &&
            same_shape(reads->items[0]->shape, node->shape));
}

static void place(struct fuser *fuser, struct node *node) {
    struct group **group_of = fuser->schedule.group_of;
    enum op_kind kind = node->op->kind;
    if (kind == OP_RESULT)
        group_of[node->id] = group_of[node->in[0]->id];
    if (is_alias(node))
        place_alias(fuser, node);
    if (kind != OP_ELEMENTWISE && kind != OP_KERNEL)
        return;
    node_list reads = {0};
    list_reads(fuser, node, &reads);
    if (is_left_to_its_reader(fuser, node, &reads))
        return;
    if (fuser->fusion == FUSE_NOTHING ||
        !(kind == OP_KERNEL ? take_prologue(fuser, node) : join_a_group(fuser, node, &reads)))
        start_group(fuser, node);
    for (size_t i = 0; i < reads.count; i++) {
        struct group **reader = &fuser->last_reader[reads.items[i]->id];
        *reader = later(*reader, group_of[node->id]);
    }
}

static void count_use(struct fuser *fuser, const struct node *node, bool needs_memory) {
    fuser->schedule.uses[node->id]++;
    fuser->must_be_stored[node->id] |= needs_memory;
}

struct schedule fuse(const struct graph *g, enum fusion fusion) {
    size_t count = g->nodes.count;
    struct fuser fuser = {
        .schedule = {.graph = g,
                     .group_of = NEW_ARRAY(g->arena, struct group *, count),
                     .uses = NEW_ARRAY(g->arena, size_t, count)},
        .arena = g->arena,
        .fusion = fusion,
        .must_be_stored = NEW_ARRAY(g->arena, bool, count),
        .last_reader = NEW_ARRAY(g->arena, struct group *, count),
    };
    const bool *is_live = graph_live_nodes(g);
    for (size_t i = 0; i < g->outputs.count; i++)
        count_use(&fuser, g->outputs.items[i].node, true);
    for (size_t id = 0; id < count; id++) {
        const struct node *node = g->nodes.items[id];
        if (is_stored(node))
            count_use(&fuser, node, true);
        if (!is_live[id] || node->op->kind == OP_RESULT)
            continue;
        for (size_t i = 0; i < MAX_INPUTS && node->in[i]; i++)
            count_use(&fuser, node->in[i],
                      node->op->kind != OP_ELEMENTWISE || node->op->is_recomputed);
    }
    for (size_t id = 0; id < count; id++)
        if (is_live[id])
            place(&fuser, g->nodes.items[id]);
    return fuser.schedule;
}
