/* The layout of Python's pprint. A value goes on one line if it fits between its indent and the
 * `reserved` columns that closing brackets and commas will need; otherwise it is broken up. */
#include "config/repr.h"

#include <utf8proc.h>

struct pretty {
    struct text *out, trial;
    size_t width;
    struct repr_style style;
};

static size_t trial_columns(const struct pretty *pretty) {
    return count_code_points(pretty->trial.data, pretty->trial.length);
}

static void new_line(struct pretty *pretty, size_t indent) {
    text_add(pretty->out, "\n");
    text_repeat(pretty->out, ' ', indent);
}

static bool is_line_break(uint32_t c) {
    return (c >= '\n' && c <= '\r') || (c >= 0x1C && c <= 0x1E) || c == 0x85 || c == 0x2028 ||
           c == 0x2029;
}

bool is_python_space(uint32_t c) {
    return is_line_break(c) || c == '\t' || c == 0x1F ||
           utf8proc_category((utf8proc_int32_t)c) == UTF8PROC_CATEGORY_ZS;
}

static const char *end_of_line(const char *at, const char *end) {
    while (at < end) {
        uint32_t c = next_code_point(&at);
        if (is_line_break(c))
            return at + (c == '\r' && at < end && *at == '\n');
    }
    return end;
}

/* A string may break after a word and its spaces, and bytes after every fourth. */
static const char *end_of_part(const char *at, const char *end, bool is_bytes) {
    if (is_bytes)
        return end - at > 4 ? at + 4 : end;
    for (bool has_seen_space = false; at < end;) {
        const char *before = at;
        bool is_blank = is_python_space(next_code_point(&at));
        if (has_seen_space && !is_blank)
            return before;
        has_seen_space = is_blank;
    }
    return end;
}

static void add_broken_text(struct pretty *pretty, const struct value *value, size_t indent,
                            size_t reserved, bool is_outermost) {
    bool is_bytes = value->kind == VALUE_BYTES;
    indent += is_outermost;
    reserved += is_outermost;
    if (is_bytes && value->length % 4 == 0)
        reserved = 0; /* pprint overlooks the last part then */
    LIST(const char *) cuts = {0};
    const char *end = value->text + value->length;
    for (const char *line = value->text, *line_end; line < end; line = line_end) {
        line_end = is_bytes ? end : end_of_line(line, end);
        PUSH(pretty->out->arena, cuts, line);
        for (const char *piece = line, *part = line, *part_end; part < line_end; part = part_end) {
            part_end = end_of_part(part, line_end, is_bytes);
            pretty->trial.length = 0;
            add_quoted(&pretty->trial, piece, (size_t)(part_end - piece), is_bytes);
            size_t needed = indent + trial_columns(pretty) + (part_end == end ? reserved : 0);
            if (needed > pretty->width && part > piece)
                PUSH(pretty->out->arena, cuts, piece = part);
        }
    }
    bool has_brackets = is_outermost && (is_bytes || cuts.count > 1);
    text_add(pretty->out, has_brackets ? "(" : "");
    for (size_t i = 0; i < cuts.count; i++) {
        const char *piece_end = i + 1 < cuts.count ? cuts.items[i + 1] : end;
        if (i)
            new_line(pretty, indent);
        add_quoted(pretty->out, cuts.items[i], (size_t)(piece_end - cuts.items[i]), is_bytes);
    }
    text_add(pretty->out, has_brackets ? ")" : "");
}

static void add_value(struct pretty *pretty, const struct value *value, size_t indent,
                      size_t reserved, bool is_outermost);

static void add_broken_container(struct pretty *pretty, const struct value *value, size_t indent,
                                 size_t reserved) {
    struct text *out = pretty->out;
    bool is_dict = value->kind == VALUE_DICT, is_list = value->kind == VALUE_LIST;
    bool is_lone_tuple = value->kind == VALUE_TUPLE && value->count == 1;
    struct value **items = is_dict ? sorted_dict_items(out->arena, value) : value->items;
    text_add(out, is_dict ? "{" : is_list ? "[" : "(");
    for (size_t i = 0; i < value->count; i++) {
        if (i) {
            text_add(out, ",");
            new_line(pretty, indent + 1);
        }
        size_t start = out->length;
        if (is_dict) {
            add_repr(out, items[i++], pretty->style);
            text_add(out, ": ");
        }
        size_t key_columns = count_code_points(out->data + start, out->length - start);
        add_value(pretty, items[i], indent + 1 + key_columns,
                  i + 1 == value->count ? reserved + 1 + is_lone_tuple : 1, false);
    }
    text_add(out, is_dict ? "}" : is_list ? "]" : is_lone_tuple ? ",)" : ")");
}

static void add_value(struct pretty *pretty, const struct value *value, size_t indent,
                      size_t reserved, bool is_outermost) {
    value = value_unraw(value);
    pretty->trial.length = 0;
    add_repr_up_to(&pretty->trial, value, pretty->style, 4 * pretty->width);
    bool fits = indent + trial_columns(pretty) + reserved <= pretty->width;
    bool is_long_text = (value->kind == VALUE_STRING && value->length > 0) ||
                        (value->kind == VALUE_BYTES && value->length > 4);
    if (!fits && is_long_text)
        add_broken_text(pretty, value, indent, reserved, is_outermost);
    else if (!fits && value_is_container(value))
        add_broken_container(pretty, value, indent, reserved);
    else
        add_repr(pretty->out, value, pretty->style);
}

void add_pretty(struct text *out, const struct value *value, size_t width,
                struct repr_style style) {
    struct pretty pretty = {
        .out = out, .trial = {.arena = out->arena}, .width = width, .style = style};
    add_value(&pretty, value, 0, 0, true);
}
