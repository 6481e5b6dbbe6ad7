#include "formats/arrow_module.h"

#include "support/files.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma weak _DYNAMIC /* a static program has none */

static const struct arrow_module *_Atomic loaded;

/* Null if there is no home. */
static char *cache_folder(void) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    return cache && *cache ? join_path(cache, "ginc")
           : home && *home ? join_path(home, ".cache/ginc")
                           : NULL;
}

/* Links are followed first, since the module finds Arrow beside itself. It is never unloaded. */
static const struct arrow_module *try_module(const char *folder, const char *name,
                                             struct error *reason) {
    char *path = join_path(folder, name), *real = realpath(path, NULL);
    void *library = real ? dlopen(real, RTLD_NOW | RTLD_LOCAL) : NULL;
    const struct arrow_module *module = library ? dlsym(library, "ginc_arrow_1") : NULL;
    if (real && !module)
        fail(reason, "%s", dlerror());
    free(real);
    free(path);
    return module;
}

/* ginc lies in its prefix or one folder below. */
static const struct arrow_module *try_installation(const char *folder, struct error *reason) {
    char *path = join_path(folder, "ginc"), *real = realpath(path, NULL);
    const struct arrow_module *module = NULL;
    bool is_ginc = real && !is_folder(real);
    for (int level = 0; is_ginc && !module && level < 2 && strrchr(real, '/'); level++) {
        *strrchr(real, '/') = '\0';
        module = try_module(*real ? real : "/", ARROW_MODULE_PATH, reason);
    }
    free(real);
    free(path);
    return module;
}

static const struct arrow_module *search(struct error *reason) {
    const struct arrow_module *module = NULL;
    const char *path = getenv("PATH");
    char *folders = format_string("%s", path ? path : ""), *rest = folders;
    for (const char *folder; !module && (folder = strsep(&rest, ":"));)
        if (*folder == '/') /* never code from the working folder */
            module = try_installation(folder, reason);
    free(folders);
    char *cache = cache_folder();
    if (!module && cache)
        module = try_module(cache, "libginc_arrow.so", reason);
    free(cache);
    return module;
}

const struct arrow_module *load_arrow_module(const char *path, struct error *error) {
    if (loaded)
        return loaded;
    if (!_DYNAMIC) {
        fail(error,
             "%s: a --static program cannot load Apache Arrow, which reads Parquet and Arrow "
             "files; leave out --static, or save the data as JSON Lines",
             path);
        return NULL;
    }
    const char *chosen = getenv("GINC_ARROW");
    struct error reason = {"it was not found"};
    if (chosen && *chosen) {
        fail(&reason, "GINC_ARROW names '%s', which does not exist", chosen);
        loaded = try_module(NULL, chosen, &reason);
    } else {
        loaded = search(&reason);
    }
    if (!loaded)
        fail(error,
             "%s: Parquet and Arrow files need ginc's module for Apache Arrow, but %s. './dev "
             "build' in ginc's source fetches Arrow and builds " ARROW_MODULE_PATH
             "; put that ginc on the PATH, or name the module in GINC_ARROW",
             path, reason.text);
    return loaded;
}

bool is_arrow_module_loaded(void) {
    return loaded;
}

void offer_arrow_module(const char *prefix) {
    const char *chosen = getenv("GINC_ARROW");
    char *module = join_path(prefix, ARROW_MODULE_PATH);
    if (!(chosen && *chosen) && path_exists(NULL, module))
        setenv("GINC_ARROW", module, true);
    free(module);
}

/* Failure is no error: most programs never need the module, and one that does says so. */
void remember_arrow_module(const char *prefix) {
    char *module = join_path(prefix, ARROW_MODULE_PATH), *cache = cache_folder();
    if (cache && path_exists(NULL, module) && make_folders(cache, &(struct error){0})) {
        char *link = join_path(cache, "libginc_arrow.so");
        char *partial = format_string("%s.%d.partial", link, getpid());
        if (symlink(module, partial) != 0 || rename(partial, link) != 0)
            unlink(partial);
        free(partial);
        free(link);
    }
    free(cache);
    free(module);
}
