/* print.h: --emit=graph, --emit=dot and the FLOPs of --check. All leave out what nothing needs. */
#pragma once

#include "graph/graph.h"
#include "support/text.h"

void print_graph(struct text *out, const char *title, const struct graph *g);
void print_graph_dot(struct text *out, const struct graph *g);
/* Of matrix products. */
double count_flops(const struct graph *g, const struct batch_size *batch);
