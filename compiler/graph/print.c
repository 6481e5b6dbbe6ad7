#include "graph/print.h"

static bool is_listed(const struct node *node, const bool *is_live) {
    return is_live[node->id] && node->op->kind != OP_CONSTANT;
}

static void add_operation(struct text *out, const struct node *node) {
    static const char *const places[] = {
        [GINC_WEIGHTS] = "weight", [GINC_GRADIENTS] = "gradient",
        [GINC_STATE] = "state",    [GINC_INPUT] = "input",
        [GINC_KEY] = "key",        [GINC_COPIES] = "copy_of_weight",
        [GINC_CACHE] = "cache"};
    text_add(out, node->home && !is_stored(node) ? places[node->home->place] : node->op->name);
}

static void add_inputs(struct text *out, const struct node *node) {
    for (size_t i = 0; i < MAX_INPUTS && node->in[i]; i++) {
        const struct node *x = node->in[i];
        bool is_flipped = i < 2 && (i ? node->options.transpose_b : node->options.transpose_a);
        text_add(out, i ? ", " : "(");
        if (x->op->kind == OP_CONSTANT)
            text_add_real(out, (float)x->constant, true);
        else
            text_printf(out, "%%%zu%s", x->id, is_flipped ? "^T" : "");
    }
    text_add(out, node->in[0] ? ")" : "");
}

void print_graph(struct text *out, const char *title, const struct graph *g) {
    const bool *is_live = graph_live_nodes(g);
    text_printf(out, "%s%s:\n", out->length ? "\n" : "", title);
    for (size_t id = 0; id < g->nodes.count; id++) {
        const struct node *node = g->nodes.items[id];
        if (!is_listed(node, is_live))
            continue;
        text_printf(out, "  %%%zu %s %s = ", id, node->name, shape_text(out->arena, node->shape));
        add_operation(out, node);
        add_inputs(out, node);
        if (is_stored(node))
            text_printf(out, " -> %s", node->home->name);
        text_add(out, "\n");
    }
}

static void add_dot_text(struct text *out, const char *text) {
    for (; *text; text++)
        text_printf(out, *text == '"' || *text == '\\' ? "\\%c" : "%c",
                    (unsigned char)*text < ' ' ? '?' : *text);
}

void print_graph_dot(struct text *out, const struct graph *g) {
    const bool *is_live = graph_live_nodes(g);
    text_add(out, "digraph gradient {\n    node [fontname=sans, fontsize=10];\n");
    for (size_t id = 0; id < g->nodes.count; id++) {
        const struct node *node = g->nodes.items[id];
        if (!is_listed(node, is_live))
            continue;
        text_printf(out, "    n%zu [shape=%s, label=\"", id,
                    node->home                    ? "note"
                    : node->op->kind == OP_KERNEL ? "box"
                                                  : "ellipse");
        add_dot_text(out, node->name);
        text_add(out, "\\n");
        add_operation(out, node);
        text_printf(out, " %s\"];\n", shape_text(out->arena, node->shape));
        for (size_t i = 0; i < MAX_INPUTS && node->in[i]; i++)
            if (is_listed(node->in[i], is_live))
                text_printf(out, "    n%zu -> n%zu;\n", node->in[i]->id, id);
    }
    text_add(out, "}\n");
}

double count_flops(const struct graph *g, const struct batch_size *batch) {
    const bool *is_live = graph_live_nodes(g);
    double flops = 0;
    for (size_t id = 0; id < g->nodes.count; id++)
        if (is_live[id] && g->nodes.items[id]->op->flops)
            flops += g->nodes.items[id]->op->flops(g->nodes.items[id], batch);
    return flops;
}
