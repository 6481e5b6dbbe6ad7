/* rewrite.h: the one way in which a pass changes a graph. It makes a new graph, by asking a rule
 * what stands for each live node of the old one, in order. */
#pragma once

#include "graph/graph.h"

/* A pass has this as the first member of its own state. */
struct rewriter {
    struct graph *to;
    struct node **copies; /* by old id: what stands for that node */
};

/* Returns what stands for `old`. A kernel's further results are never asked for: the new node's own
 * stand for them, unless the rule sets their `copies`. */
typedef struct node *rewrite_rule(struct rewriter *rewriter, const struct node *old);

struct graph *rewrite(struct rewriter *rewriter, const struct graph *g, rewrite_rule *rule);

/* `old`, reading what stands for its inputs. It is in no graph yet. */
struct node with_new_inputs(const struct rewriter *rewriter, const struct node *old);
/* Appends `node`, which is a changed copy of an old one, and copies of its further results. */
struct node *append_copy(struct rewriter *rewriter, struct node node);
