/* libFuzzer's entry: any bytes through the scanner, the parser, the evaluator and the printers.
 * What is printed as gin must parse back, and print the same again. */
#include "as_file.h"
#include "config/print.h"
#include "library/library.h"

#include <stdlib.h>
#include <string.h>

static struct config *read_config(struct diag *diag, const char *text, size_t length) {
    struct config *config = config_create(diag, library);
    const struct source *source =
        source_from_text(diag, "fuzz.gin", text, length, (struct span){0});
    statement_list statements = {0};
    if (!source || !parse_statements(diag, source, 0, &statements))
        return NULL;
    print_statements_json(&(struct text){.arena = diag->arena}, &statements);
    for (size_t i = 0; i < statements.count; i++)
        if (statements.items[i].kind == STATEMENT_INCLUDE &&
            !starts_with(statements.items[i].value->text, "ginc/models/b"))
            return NULL; /* it could name any file on this machine */
    config_read_source(config, source);
    return config;
}

/* Null if the config has an error. */
static const char *operative_text(struct config *config) {
    struct text out = {.arena = config->diag->arena};
    struct evaluator *evaluator = evaluator_create(config);
    const struct value *root = evaluate_call(evaluator, "", &train, (struct span){0});
    if (!root || !report_unused_bindings(evaluator, true))
        return NULL;
    print_object_json(&(struct text){.arena = out.arena}, root->object);
    print_operative(&out, evaluator, root->object, false);
    return out.data;
}

static struct config *read_back(struct arena *arena, const char *text) {
    struct diag *diag = NEW(arena, struct diag);
    *diag = diag_create(arena, NULL);
    struct config *config = read_config(diag, text, strlen(text));
    if (!config || !config_finalize(config)) {
        fprintf(stderr, "this does not read back:\n%s\n", text);
        abort();
    }
    return config;
}

/* What follows the first NUL, if there is one, is a command-line binding. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct diag diag = diag_create(arena_create(), NULL);
    const char *text = arena_copy(diag.arena, data, size);
    struct config *config = read_config(&diag, text, strlen(text));
    const char *flag = strlen(text) < size ? text + strlen(text) + 1 : NULL;
    if (config && flag && !strstr(flag, "include"))
        config_read_flag(config, arena_printf(diag.arena, "--gin.%s", flag), strlen("--gin."));
    if (config && config_finalize(config)) {
        struct text out = {.arena = diag.arena};
        print_config(&out, config, true);
        read_back(diag.arena, text_string(&out));
        const char *first = operative_text(config);
        const char *second = first ? operative_text(read_back(diag.arena, first)) : NULL;
        if (first && !(second && equal(first, second))) {
            fprintf(stderr, "this is not its own operative config:\n%s\n", first);
            abort();
        }
    }
    arena_destroy(diag.arena);
    return 0;
}
