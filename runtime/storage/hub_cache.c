#include "storage/hub_cache.h"

#include "support/files.h"

#include <stdlib.h>
#include <string.h>

/* As Python's expandvars: $NAME and ${NAME} stay as they are if the variable is not set. */
static void append_expanded(byte_array *to, const char *text) {
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
    for (size_t taken; *text; text += taken) {
        size_t braced = text[1] == '{',
               length = *text == '$' ? strspn(text + 1 + braced, letters) : 0;
        char *name = format_string("%.*s", (int)length, text + 1 + braced);
        const char *value = length && (!braced || text[2 + length] == '}') ? getenv(name) : NULL;
        append_bytes(to, value ? value : text, value ? strlen(value) : 1);
        taken = value ? 1 + length + 2 * braced : 1;
        free(name);
    }
}

char *path_from(const char *variable) {
    const char *value = getenv(variable), *home = getenv("HOME");
    if (!value || !*value)
        return NULL;
    bool is_at_home = home && *value == '~' && strchr("/", value[1]);
    byte_array path = {0};
    append_bytes(&path, home ? home : "", is_at_home ? strlen(home) : 0);
    append_expanded(&path, value + is_at_home);
    return path.items;
}

static char *inside(char *parent, const char *name) {
    char *path = join_path(parent, name);
    free(parent);
    return path;
}

char *user_cache_folder(void) {
    char *folder = path_from("XDG_CACHE_HOME");
    return folder ? folder : inside(path_from("HOME"), ".cache");
}

char *hub_home_folder(void) {
    char *folder = path_from("HF_HOME");
    return folder ? folder : inside(user_cache_folder(), "huggingface");
}

char *hub_cache_folder(void) {
    char *folder = path_from("HF_HUB_CACHE");
    folder = folder ? folder : path_from("HUGGINGFACE_HUB_CACHE");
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
