/* --emit=ast. docs/command-line.md gives the format. */
#include "syntax/parse.h"

#include <inttypes.h>
#include <string.h>

static void print_field(struct text *out, const char *name, const char *value) {
    text_printf(out, "\"%s\":", name);
    if (value)
        text_add_json(out, value, strlen(value));
    else
        text_add(out, "null");
    text_add(out, ",");
}

static void print_value(struct text *out, const struct value *value);

static void print_container(struct text *out, const struct value *value) {
    bool is_dict = value->kind == VALUE_DICT;
    text_printf(out, "\"%s\":[", is_dict ? "dict" : value->kind == VALUE_LIST ? "list" : "tuple");
    for (size_t i = 0; i < value->count; i++) {
        text_printf(out, "%s%s", i ? "," : "", is_dict && i % 2 == 0 ? "[" : "");
        print_value(out, value->items[i]);
        text_add(out, is_dict && i % 2 ? "]" : "");
    }
    text_add(out, "]");
}

static void print_value(struct text *out, const struct value *value) {
    text_add(out, "{");
    switch (value->kind) {
    case VALUE_NONE:
        text_add(out, "\"none\":null");
        break;
    case VALUE_BOOL:
        text_printf(out, "\"bool\":%s", value->integer ? "true" : "false");
        break;
    case VALUE_INT:
        text_printf(out, "\"int\":\"%" PRId64 "\"", value->integer);
        break;
    case VALUE_FLOAT:
        text_printf(out, "\"float\":\"%.17g\"", value->real);
        break;
    case VALUE_STRING:
    case VALUE_MACRO:
        text_add(out, value->kind == VALUE_MACRO ? "\"macro\":" : "\"str\":");
        text_add_json(out, value->text, value->length);
        break;
    case VALUE_BYTES:
        text_add(out, "\"bytes\":\"");
        for (size_t i = 0; i < value->length; i++)
            text_printf(out, "%02x", (unsigned char)value->text[i]);
        text_add(out, "\"");
        break;
    case VALUE_REFERENCE:
        text_add(out, "\"reference\":{");
        print_field(out, "scope", value->reference->scope);
        print_field(out, "selector", value->reference->selector);
        text_printf(out, "\"call\":%s}", value->reference->is_call ? "true" : "false");
        break;
    default:
        print_container(out, value);
    }
    text_add(out, "}");
}

static void print_statement(struct text *out, const struct statement *statement) {
    text_printf(out, "{\"line\":%zu,", span_line(statement->span));
    switch (statement->kind) {
    case STATEMENT_IMPORT:
        print_field(out, "kind", "import");
        print_field(out, "module", statement->module);
        print_field(out, "alias", statement->alias);
        text_printf(out, "\"from\":%s", statement->is_from ? "true" : "false");
        break;
    case STATEMENT_INCLUDE:
        print_field(out, "kind", "include");
        text_add(out, "\"path\":");
        text_add_json(out, statement->value->text, statement->value->length);
        break;
    case STATEMENT_BINDING:
        print_field(out, "kind", "binding");
        print_field(out, "scope", statement->scope);
        print_field(out, "selector", statement->selector);
        print_field(out, "parameter", statement->parameter);
        text_add(out, "\"value\":");
        print_value(out, statement->value);
        break;
    }
    text_add(out, "}");
}

void print_statements_json(struct text *out, const statement_list *statements) {
    text_add(out, "[");
    for (size_t i = 0; i < statements->count; i++) {
        text_add(out, i ? ",\n " : "");
        print_statement(out, &statements->items[i]);
    }
    text_add(out, "]\n");
}
