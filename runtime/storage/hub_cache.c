#include "storage/hub_cache.h"

#include "support/files.h"

#include <stdlib.h>
#include <string.h>

/* The variable's folder, with a leading ~ expanded; null if it is not set. */
static char *folder_from(const char *variable) {
    const char *value = getenv(variable), *home = getenv("HOME");
    if (!value || !*value)
        return NULL;
    bool is_at_home = home && !strncmp(value, "~/", 2);
    return join_path(is_at_home ? home : NULL, value + (is_at_home ? 2 : 0));
}

static char *inside(char *parent, const char *name) {
    char *path = join_path(parent, name);
    free(parent);
    return path;
}

char *user_cache_folder(void) {
    char *folder = folder_from("XDG_CACHE_HOME");
    return folder ? folder : inside(folder_from("HOME"), ".cache");
}

char *hub_home_folder(void) {
    char *folder = folder_from("HF_HOME");
    return folder ? folder : inside(user_cache_folder(), "huggingface");
}

char *hub_cache_folder(void) {
    char *folder = folder_from("HF_HUB_CACHE");
    folder = folder ? folder : folder_from("HUGGINGFACE_HUB_CACHE");
    return folder ? folder : inside(hub_home_folder(), "hub");
}

char *hub_folder_name(const char *repository) {
    const char *slash = strchr(repository, '/');
    return slash
               ? format_string("models--%.*s--%s", (int)(slash - repository), repository, slash + 1)
               : format_string("models--%s", repository);
}

char *hub_snapshot_folder(const char *repository, const char *commit) {
    char *name = hub_folder_name(repository), *folder = inside(hub_cache_folder(), name);
    free(name);
    return inside(inside(folder, "snapshots"), commit);
}
