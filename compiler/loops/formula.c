#include "loops/formula.h"

#include "support/text.h"

#include <ctype.h>
#include <string.h>

enum precedence { CHOICE, SUM, PRODUCT, ATOM };

struct writer {
    struct arena *arena;
    const struct schedule *schedule;
    const struct group *group;
    const char *scope;
};

const char *name_tail(const char *name, size_t parts) {
    const char *start = name + strlen(name), *last = strrchr(name, '.');
    parts += last && (starts_with(last, ".grad") || starts_with(last, ".again"));
    while (start > name && (start[-1] != '.' || --parts))
        start--;
    return start;
}

/* A weight goes by its module, and anything else by what its name does not share with the scope. */
static const char *short_name(const struct writer *writer, const struct node *node) {
    const struct storage *home = node->home;
    if (home && (home->place == GINC_WEIGHTS || home->place == GINC_GRADIENTS))
        return name_tail(home->name, 2);
    if (home && home->place == GINC_COPIES)
        return name_tail(home->name, 3);
    const char *name = home ? home->name : node->name, *scope = writer->scope, *start = name;
    for (size_t i = 0; name[i] && (name[i] == scope[i] || (name[i] == '.' && !scope[i])); i++) {
        start = name[i] == '.' && !isdigit(name[i + 1]) ? name + i + 1 : start;
        if (!scope[i])
            break;
    }
    bool is_old_state = node->op->kind == OP_LEAF && home && home->place == GINC_STATE;
    return is_old_state ? arena_printf(writer->arena, "old_%s", start) : start;
}

/* That of the loosest operator outside any brackets. */
static enum precedence precedence_of(const char *text) {
    enum precedence loosest = ATOM;
    for (int depth = 0; *text; text++) {
        depth += (*text == '(' || *text == '[') - (*text == ')' || *text == ']');
        if (depth || *text != ' ' || !text[1] || text[2] != ' ')
            continue;
        enum precedence own = strchr("*/@", text[1])  ? PRODUCT
                              : strchr("+-", text[1]) ? SUM
                                                      : CHOICE;
        loosest = own < loosest ? own : loosest;
    }
    return loosest;
}

/* What an input needs, to stand without brackets between these characters. Operators group from the
 * left, so the brackets also show the order of rounding. */
static enum precedence precedence_between(char before, char after) {
    if (strchr("*/@", before) || strchr("^[", after))
        return ATOM;
    if (strchr("+-", before) || strchr("*/@", after))
        return PRODUCT;
    return strchr("<?", before) || strchr("+-<?", after) ? SUM : CHOICE;
}

static char last_mark(const struct text *text) {
    size_t end = text->length;
    while (end && text->data[end - 1] == ' ')
        end--;
    return end ? text->data[end - 1] : '(';
}

static char next_mark(const char *text) {
    text += strspn(text, " {}");
    return *text ? *text : ')';
}

static const char *pattern_of(struct arena *arena, const struct node *node) {
    if (node->op->formula || node->op->formula_of)
        return node->op->formula ? node->op->formula : node->op->formula_of(arena, node);
    struct text call = {.arena = arena};
    text_printf(&call, "%s(", node->op->name);
    for (size_t i = 0; i < MAX_INPUTS && node->in[i]; i++)
        text_printf(&call, "%s$%zu", i ? ", " : "", i);
    text_add(&call, ")");
    return call.data;
}

static bool has_own_line(const struct schedule *schedule, const struct node *node) {
    return node->results[0] || schedule->uses[node->id] > 1 || is_needed_outside(schedule, node);
}

void make_names_distinct(const struct schedule *schedule) {
    const struct graph *g = schedule->graph;
    struct map counts = {.arena = g->arena};
    for (size_t id = 0; id < g->nodes.count; id++) {
        struct node *node = g->nodes.items[id];
        if (!schedule->group_of[id] || node->home ||
            (node->op->kind != OP_RESULT && !has_own_line(schedule, node)))
            continue;
        void **slot = map_slot(&counts, node->name);
        size_t *count = *slot = *slot ? *slot : NEW(g->arena, size_t);
        if (++*count > 1)
            node->name = arena_printf(g->arena, "%s_%zu", node->name, *count);
    }
}

static const char *expression(const struct writer *writer, const struct node *node);

static const char *operand(const struct writer *writer, const struct node *node) {
    if (node->op->kind == OP_CONSTANT)
        return arena_printf(writer->arena, "%g", node->constant);
    bool is_inside =
        writer->schedule->group_of[node->id] == writer->group && node->op->kind != OP_RESULT;
    return is_recomputed(writer->schedule, node) ||
                   (is_inside && !has_own_line(writer->schedule, node))
               ? expression(writer, node)
               : short_name(writer, node);
}

static const char *expression(const struct writer *writer, const struct node *node) {
    struct text out = {.arena = writer->arena};
    for (const char *at = pattern_of(writer->arena, node); *at; at++) {
        if (*at == '{' && !node->in[strchr(at, '$')[1] - '0']) {
            at = strchr(at, '}');
        } else if (*at == '$' && *++at == 'c') {
            text_printf(&out, "%g", node->constant);
        } else if (at[0] >= '0' && at[0] <= '9' && at[-1] == '$') {
            const char *text = operand(writer, node->in[*at - '0']);
            bool is_bare =
                precedence_of(text) >= precedence_between(last_mark(&out), next_mark(at + 1));
            text_printf(&out, is_bare ? "%s" : "(%s)", text);
        } else if (*at != '{' && *at != '}') {
            text_add_bytes(&out, at, 1);
        }
    }
    return out.data;
}

static void add_result(struct text *out, const struct writer *writer, const struct node *node) {
    text_printf(out, "%s%s", short_name(writer, node), shape_text(writer->arena, node->shape));
}

static void add_line(struct text *out, const struct writer *writer, const struct node *node) {
    const char *value = has_own_line(writer->schedule, node) ? expression(writer, node) : NULL;
    if (!value ||
        (out->length &&
         equal(value, short_name(writer, node)))) /* a store of what was just worked out */
        return;
    text_add(out, out->length ? "\n" : "");
    add_result(out, writer, node);
    for (size_t i = 0;
         i < MAX_RESULTS && node->results[i] && node->results[i] != workspace_of(node); i++) {
        if (node->results[i]->shape.cols == 0) /* the kernel skips it */
            continue;
        text_add(out, ", ");
        add_result(out, writer, node->results[i]);
    }
    text_printf(out, " = %s", value);
}

const char *group_formula(struct arena *arena, const struct schedule *schedule,
                          const struct group *group) {
    const struct node *kernel = group->kernel, *first = kernel ? kernel : group->members.items[0];
    struct writer writer = {
        .arena = arena, .schedule = schedule, .group = group, .scope = first->scope};
    struct text out = {.arena = arena};
    if (kernel && !kernel->op->takes_prologue)
        add_line(&out, &writer, kernel);
    for (size_t i = 0; i < group->members.count; i++)
        add_line(&out, &writer, group->members.items[i]);
    if (kernel && kernel->op->takes_prologue)
        add_line(&out, &writer, kernel);
    for (size_t i = 0; i < group->aliases.count; i++)
        add_line(&out, &writer, group->aliases.items[i]);
    return text_string(&out);
}
