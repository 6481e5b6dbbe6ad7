#include "support/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char *join_path(const char *folder, const char *name) {
    if (!folder || !*folder || name[0] == '/')
        return format_string("%s", name);
    return format_string("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
}

bool path_exists(const char *folder, const char *name) {
    char *path = join_path(folder, name);
    bool exists = access(path, F_OK) == 0;
    free(path);
    return exists;
}

bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool sync_parent(const char *path) {
    char *copy = format_string("%s", path);
    int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = folder < 0 || fsync(folder) == 0 || errno == EINVAL;
    if (folder >= 0)
        close(folder);
    free(copy);
    return ok;
}

bool make_folders(const char *path, struct error *error) {
    char *prefix = format_string("%s/", path);
    bool ok = true;
    for (char *slash = prefix; ok && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        ok = (mkdir(prefix, 0777) == 0 ? sync_parent(prefix) : errno == EEXIST) ||
             fail_errno(error, "create the folder", prefix);
        *slash = '/';
    }
    free(prefix);
    return ok;
}

path_list list_folder(const char *folder) {
    path_list names = {0};
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            APPEND(names, format_string("%s", entry->d_name));
    if (listing)
        closedir(listing);
    return names;
}

void free_paths(path_list *paths) {
    for (size_t i = 0; i < paths->count; i++)
        free(paths->items[i]);
    free(paths->items);
}

void remove_files(const char *folder, const char *const *names) {
    for (; *names && is_folder(folder); names++) {
        char *path = join_path(folder, *names), *partial = format_string("%s.partial", path);
        unlink(path);
        unlink(partial);
        free(path);
        free(partial);
    }
    rmdir(folder);
}

bool read_whole_file(const char *path, size_t max_bytes, byte_array *contents,
                     struct error *error) {
    FILE *file = fopen(path, "rbe");
    if (!file) {
        fail_errno(error, "read", path);
        return false;
    }
    char block[1 << 14];
    size_t count;
    do {
        count = fread(block, 1, sizeof block, file);
        append_bytes(contents, block, count);
    } while (count == sizeof block && contents->count <= max_bytes);
    bool ok = !ferror(file) || fail_errno(error, "read", path);
    fclose(file);
    return ok && (contents->count <= max_bytes ||
                  fail(error, "'%s' is larger than the limit of %zu MiB", path, max_bytes >> 20));
}

static void restore_integers(json_t *json) {
    const char *key;
    json_t *value;
    json_object_foreach(json, key, value) {
        double real = json_real_value(value);
        if (json_is_real(value) && fabs(real) < 0x1p53 && real == trunc(real))
            json_object_set_new(json, key, json_integer((json_int_t)real));
        else
            restore_integers(value);
    }
}

json_t *read_json_file(const char *folder, const char *name, struct error *error) {
    char *path = join_path(folder, name);
    byte_array text = {0};
    json_t *json = NULL;
    if (read_whole_file(path, 256 << 20, &text, error)) {
        size_t mark = text.count < 3 || strncmp(text.items, "\xEF\xBB\xBF", 3) != 0 ? 0 : 3;
        json_error_t problem;
        json = json_loadb(text.items + mark, text.count - mark, 0, &problem);
        if (!json && json_error_code(&problem) == json_error_numeric_overflow) {
            /* Hugging Face writes integers such as 1e30 out in full. */
            json =
                json_loadb(text.items + mark, text.count - mark, JSON_DECODE_INT_AS_REAL, &problem);
            restore_integers(json);
        }
        if (!json)
            fail(error, "%s:%d: not valid JSON: %s", path, problem.line, problem.text);
    }
    free(text.items);
    free(path);
    return json;
}

bool new_file_open(struct new_file *file, const char *folder, const char *name,
                   struct error *error) {
    file->path = join_path(folder, name);
    file->temporary = format_string("%s.partial", file->path);
    file->stream = fopen(file->temporary, "wbe");
    if (file->stream)
        return true;
    fail_errno(error, "write", file->path);
    free(file->path);
    free(file->temporary);
    return false;
}

bool rename_durably(const char *from, const char *to, struct error *error) {
    return (rename(from, to) == 0 && sync_parent(to)) || fail_errno(error, "write", to);
}

bool new_file_commit(struct new_file *file, struct error *error) {
    bool ok = (!ferror(file->stream) && !fflush(file->stream) && !fsync(fileno(file->stream))) ||
              fail_errno(error, "write", file->path);
    if (fclose(file->stream) != 0 && ok)
        ok = fail_errno(error, "write", file->path);
    ok = ok && rename_durably(file->temporary, file->path, error);
    if (!ok)
        unlink(file->temporary);
    free(file->path);
    free(file->temporary);
    return ok;
}

void new_file_discard(struct new_file *file) {
    fclose(file->stream);
    unlink(file->temporary);
    free(file->path);
    free(file->temporary);
}

bool write_text_file(const char *folder, const char *name, const char *text, struct error *error) {
    return write_bytes_file(folder, name, text, strlen(text), error);
}

bool write_bytes_file(const char *folder, const char *name, const char *bytes, size_t count,
                      struct error *error) {
    struct new_file file;
    if (!new_file_open(&file, folder, name, error))
        return false;
    fwrite(bytes, 1, count, file.stream);
    return new_file_commit(&file, error);
}

bool write_json_file(const char *folder, const char *name, json_t *json, struct error *error) {
    struct new_file file;
    bool ok = new_file_open(&file, folder, name, error);
    if (ok) {
        json_dumpf(json, file.stream, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
        fputc('\n', file.stream);
        ok = new_file_commit(&file, error);
    }
    json_decref(json);
    return ok;
}

void reserve_standard_streams(void) {
    int file;
    do
        file = open("/dev/null", O_RDWR);
    while (file >= 0 && file <= STDERR_FILENO);
    if (file >= 0)
        close(file);
}
