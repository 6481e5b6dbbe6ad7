/* Whether an output would replace a file that the experiment reads. */
#include "driver/pipeline.h"
#include "driver/toolchain.h"
#include "support/files.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct search {
    struct arena *arena;
    const char *data_dir, *real_path;
    struct stat output;
    struct map seen; /* objects, by scope and name */
    bool is_found;
};

/* No folder of data, and no model's, has such a file of its own. */
static bool is_ginc_s_form(const char *path) {
    return ends_with(path, ".c") || ends_with(path, ".ll") || ends_with(path, ".dot") ||
           ends_with(path, ".gin");
}

static void consider_path(struct search *search, const char *path, bool may_be_folder) {
    struct stat status;
    if (stat(path, &status) != 0)
        return;
    search->is_found |=
        status.st_dev == search->output.st_dev && status.st_ino == search->output.st_ino;
    char *folder = may_be_folder && S_ISDIR(status.st_mode) ? realpath(path, NULL) : NULL;
    search->is_found |= folder && !is_ginc_s_form(search->real_path) &&
                        starts_with(search->real_path, arena_printf(search->arena, "%s/", folder));
    free(folder);
}

static void consider_text(struct search *search, const char *text, bool is_path) {
    char *paths[] = {join_path(NULL, text), join_path(search->data_dir, text)};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        glob_t found = {0};
        consider_path(search, paths[i], is_path);
        if (is_path && glob(paths[i], 0, NULL, &found) == 0)
            for (size_t j = 0; j < found.gl_pathc; j++)
                consider_path(search, found.gl_pathv[j], true);
        globfree(&found);
        free(paths[i]);
    }
}

static void consider_object(struct search *search, const struct object *object);

static void consider_value(struct search *search, const struct value *value,
                           const char *parameter) {
    static const char *const paths = "path train_data eval_data init_checkpoint";
    if (value->kind == VALUE_STRING || value->kind == VALUE_RAW)
        consider_text(search, value->text, has_word(paths, parameter));
    else if (value->kind == VALUE_OBJECT)
        consider_object(search, value->object);
    for (size_t i = 0; value_is_container(value) && i < value->count; i++)
        consider_value(search, value->items[i], parameter);
}

static void consider_object(struct search *search, const struct object *object) {
    void **slot = map_slot(&search->seen, arena_printf(search->arena, "%s/%s", object->scope,
                                                       object->configurable->name));
    if (*slot)
        return;
    *slot = search;
    for (size_t i = 0; object->configurable->params[i].name; i++)
        consider_value(search, object->arguments[i].value, object->configurable->params[i].name);
}

/* It reads the config again, in silence, since a partial one may be emitted but not evaluated. */
bool check_output_is_no_input(struct diag *diag, const struct command_line *line,
                              const char *path) {
    struct search search = {
        .arena = diag->arena, .data_dir = line->data_dir, .seen = {.arena = diag->arena}};
    if (!path || stat(path, &search.output) != 0 || !S_ISREG(search.output.st_mode) ||
        is_program(path))
        return true;
    char *real_path = realpath(path, NULL);
    search.real_path = real_path ? real_path : path;
    struct diag quiet = diag_create(diag->arena, NULL);
    struct command_line on_cpu = *line;
    on_cpu.no_cuda = true;
    struct build build = {.diag = &quiet, .line = &on_cpu};
    if (build_until(&build, STAGE_EVALUATED))
        consider_object(&search, build.train);
    for (size_t i = 0; i < line->files.count; i++)
        consider_path(&search, line->files.items[i], false);
    for (size_t i = 0; i < build.config->bindings.count; i++) {
        const struct binding *binding = build.config->bindings.items[i];
        consider_value(&search, binding->value, binding->param->name);
    }
    for (size_t i = 0; i < build.config->files.count; i++)
        consider_path(&search, build.config->files.items[i], false);
    free(real_path);
    return !search.is_found ||
           diag_error_hint(diag, (struct span){0}, "choose another with -o",
                           "will not replace '%s', which this experiment reads", path);
}
