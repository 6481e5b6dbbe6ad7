#include "pretrained/pretrained.h"

#include "support/files.h"
#include "support/text.h"

#include <stdlib.h>

struct pretrained *pretrained_open(struct diag *diag, struct span span, const char *path,
                                   const char *revision, const char *data_dir) {
    struct pretrained *pretrained = NEW(diag->arena, struct pretrained);
    *pretrained =
        (struct pretrained){diag, span, .settings = {path}, .tensors = {.arena = diag->arena}};
    char *folder = join_path(path_exists(data_dir, path) ? data_dir : NULL, path);
    pretrained->folder = arena_printf(diag->arena, "%s", folder);
    free(folder);
    if (is_folder(pretrained->folder) && revision)
        diag_error(diag, span, "'%s' is a folder here, which has no revisions", path);
    else if (is_folder(pretrained->folder))
        return pretrained;
    else if (path_exists(NULL, pretrained->folder))
        diag_error_hint(diag, span, "name the folder that holds config.json", "'%s' is a file",
                        path);
    else if (!is_hub_id(path))
        diag_error(diag, span, "'%s' is neither a folder nor a model's id such as 'owner/name'",
                   path);
    else
        pretrained->hub = (struct hub_model){.diag = diag, .span = span, .repository = path};
    if (!pretrained->hub.repository || !hub_resolve(&pretrained->hub, revision ? revision : "main"))
        return NULL;
    pretrained->folder = pretrained->hub.folder;
    pretrained->settings.commit = pretrained->hub.commit;
    return pretrained;
}

enum fetch_result pretrained_file(struct pretrained *pretrained, const char *name,
                                  const char **path) {
    *path = arena_printf(pretrained->diag->arena, "%s/%s", pretrained->folder, name);
    if (pretrained->hub.repository)
        return hub_fetch(&pretrained->hub, name);
    return path_exists(NULL, *path) ? FETCH_FOUND : FETCH_ABSENT;
}

json_t *pretrained_json(struct pretrained *pretrained, const char *name, bool is_required) {
    const char *path;
    enum fetch_result result = pretrained_file(pretrained, name, &path);
    if (result == FETCH_FAILED || (result == FETCH_ABSENT && !is_required))
        return result == FETCH_FAILED ? NULL : json_object();
    struct error error;
    json_t *json = read_json_file(NULL, path, &error);
    if (json_is_object(json))
        return json;
    if (json)
        fail(&error, "%s: this is not a JSON object", path);
    json_decref(json);
    diag_error_hint(pretrained->diag, pretrained->span,
                    result == FETCH_ABSENT && pretrained->hub.is_offline ? "the hub was not asked"
                                                                         : NULL,
                    "%s", error.text);
    return NULL;
}
