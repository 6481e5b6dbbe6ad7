/* The store of bindings, and the checks that gin calls finalizing. */
#include "config/config.h"

#include "config/names.h"
#include "support/config_limits.h"
#include "support/suggest.h"

#include <string.h>

struct config *config_create(struct diag *diag, configurable_table table) {
    struct config *config = NEW(diag->arena, struct config);
    *config = (struct config){
        .diag = diag,
        .table = table,
        .bindings_by_key = {.arena = diag->arena},
        .scopes = {.arena = diag->arena},
        .module_by_name = {.arena = diag->arena},
        .sources = NEW(diag->arena, struct map),
    };
    config->sources->arena = diag->arena;
    return config;
}

struct key {
    const struct configurable *target;
    const struct param *param;
    const void *scope; /* the address under which the scope's text is interned */
};

struct binding *config_find(const struct config *config, const char *scope, size_t scope_length,
                            const struct configurable *target, const struct param *param) {
    struct key key = {.target = target,
                      .param = param,
                      .scope = map_get_bytes(&config->scopes, scope, scope_length)};
    return map_get_bytes(&config->bindings_by_key, &key, sizeof key);
}

struct binding *config_find_macro(const struct config *config, const char *name) {
    return config_find(config, name, strlen(name), &gin_macro, gin_macro.params);
}

void config_bind(struct config *config, struct binding binding) {
    struct arena *arena = config->diag->arena;
    void **scope = map_slot(&config->scopes, binding.scope);
    *scope = *scope ? *scope : (void *)binding.scope;
    struct key key = {.target = binding.target, .param = binding.param, .scope = *scope};
    void **slot = map_slot_bytes(&config->bindings_by_key, &key, sizeof key);
    if (!*slot) {
        *slot = NEW(arena, struct binding);
        PUSH(arena, config->bindings, *slot);
    }
    *(struct binding *)*slot = binding;
}

const char *binding_name(struct arena *arena, const char *scope, const struct configurable *target,
                         const struct param *param) {
    if (target == &gin_macro)
        return scope;
    return arena_printf(arena, "%s%s%s.%s", scope, *scope ? "/" : "", target->name, param->name);
}

bool config_spend(struct config *config, size_t steps, struct span span) {
    bool was_within = config->steps <= MAX_EVALUATION_STEPS;
    config->steps += steps;
    if (was_within && config->steps > MAX_EVALUATION_STEPS)
        diag_error(config->diag, span,
                   "this config passes the limit of %d million evaluation steps",
                   MAX_EVALUATION_STEPS / 1000000);
    return config->steps <= MAX_EVALUATION_STEPS;
}

static void check_macro_use(struct config *config, const struct binding *binding, const char *name,
                            struct span span) {
    struct arena *arena = config->diag->arena;
    if (equal(name, "gin.REQUIRED") || equal(name, "REQUIRED")) {
        const char *key = binding_name(arena, binding->scope, binding->target, binding->param);
        diag_error_hint(config->diag, span,
                        arena_printf(arena, "set it later in a file, or with --gin.%s=VALUE", key),
                        "%s is required, and has not been set", key);
    } else if (!config_find_macro(config, name)) {
        struct suggestion suggestion = {.typed = name};
        for (size_t i = 0; i < config->bindings.count; i++)
            if (config->bindings.items[i]->target == &gin_macro)
                suggestion_consider(&suggestion, config->bindings.items[i]->scope);
        const char *hint = find_configurable(config->table, name)
                               ? arena_printf(arena, "did you mean '@%s()'?", name)
                               : suggestion_hint(arena, &suggestion, "%");
        diag_error_hint(config->diag, span, hint, "the macro '%s' is not defined", name);
    }
}

static void check_value(struct config *config, const struct binding *binding,
                        const struct value *value) {
    if (diag_is_full(config->diag))
        return;
    if (value_is_container(value))
        for (size_t i = 0; i < value->count; i++)
            check_value(config, binding, value->items[i]);
    if (value->kind == VALUE_MACRO)
        check_macro_use(config, binding, value->text, value->span);
    if (value->kind != VALUE_REFERENCE)
        return;
    const struct reference *reference = value->reference;
    if (!reference->target && config->skip_unknown)
        report_unknown_name(config, reference->selector, value->span);
    else if (reference->target == &gin_macro && !reference->is_call)
        diag_error_hint(config->diag, value->span, "add '()'", "a macro must be called");
    else if (reference->target == &gin_macro)
        check_macro_use(config, binding, reference->scope, value->span);
}

bool config_finalize(struct config *config) {
    /* What an unreadable file or line would have defined is unknown, so say nothing of it. */
    if (config->is_incomplete)
        return false;
    for (size_t i = 0; i < config->bindings.count; i++)
        check_value(config, config->bindings.items[i], config->bindings.items[i]->value);
    return config->diag->errors == 0;
}
