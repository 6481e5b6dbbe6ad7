/* The folders of `save_to_disk`. A Dataset's state.json lists its files, and a DatasetDict has a
 * Dataset in a folder for each split. Any other file there, such as a cache of `map`, is no part of
 * the data. */
#include "formats/arrow.h"

#include <stdlib.h>
#include <string.h>

bool looks_like_arrow_folder(const char *folder) {
    return path_exists(folder, "dataset_dict.json") || path_exists(folder, "state.json");
}

static bool list_dataset(const char *folder, path_list *paths, struct error *error) {
    json_t *state = read_json_file(folder, "state.json", error);
    const json_t *files = json_object_get(state, "_data_files");
    bool ok = state &&
              (json_array_size(files) || fail(error, "%s: state.json lists no data files", folder));
    for (size_t i = 0; ok && i < json_array_size(files); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(files, i), "filename"));
        if (!name)
            ok = fail(error, "%s: state.json lists a data file with no name", folder);
        else if (!path_exists(folder, name))
            ok = fail(error, "%s: state.json lists '%s', which is missing", folder, name);
        else
            APPEND(*paths, join_path(folder, name));
    }
    json_decref(state);
    return ok;
}

static const char *choose_split(const char *folder, const json_t *splits, const char *split,
                                struct error *error) {
    byte_array names = {0};
    const char *chosen = NULL;
    for (size_t i = 0; i < json_array_size(splits); i++) {
        const char *name = json_string_value(json_array_get(splits, i));
        if (!name)
            continue;
        if (split ? !strcmp(name, split) : json_array_size(splits) == 1)
            chosen = name;
        append_bytes(&names, ", ", names.count ? 2 : 0);
        append_bytes(&names, name, strlen(name));
    }
    if (!names.count)
        fail(error, "%s: dataset_dict.json lists no splits", folder);
    else if (!chosen && split)
        fail(error, "%s: Dataset.split is '%s', but the splits are: %s", folder, split,
             names.items);
    else if (!chosen)
        fail(error, "%s: set Dataset.split to one of: %s; or name that split's folder", folder,
             names.items);
    free(names.items);
    return chosen;
}

bool arrow_list_folder(const char *folder, const char *split, path_list *paths,
                       struct error *error) {
    if (!looks_like_arrow_folder(folder))
        return fail(error,
                    "%s: save_to_disk did not write this folder; name its files, as in "
                    "'%s/*.parquet'",
                    folder, folder);
    if (!path_exists(folder, "dataset_dict.json"))
        return split ? fail(error, "%s: Dataset.split is '%s', but this data set has no splits",
                            folder, split)
                     : list_dataset(folder, paths, error);
    json_t *dict = read_json_file(folder, "dataset_dict.json", error);
    const char *name =
        dict ? choose_split(folder, json_object_get(dict, "splits"), split, error) : NULL;
    char *inner = name ? join_path(folder, name) : NULL;
    bool ok = inner && list_dataset(inner, paths, error);
    free(inner);
    json_decref(dict);
    return ok;
}
