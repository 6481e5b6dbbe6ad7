#include "storage/safetensors.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_HEADER_BYTES = 100000000 }; /* the format's own limit */

static size_t byte_count(const struct named_tensor *tensor) {
    return tensor->rows * tensor->cols * sizeof(float);
}

static json_t *shape_of(const struct named_tensor *tensor) {
    return tensor->is_vector
               ? json_pack("[I]", (json_int_t)tensor->cols)
               : json_pack("[II]", (json_int_t)tensor->rows, (json_int_t)tensor->cols);
}

bool safetensors_write(const char *folder, const char *name, const struct named_tensor *tensors,
                       size_t count, struct error *error) {
    struct new_file file;
    if (!new_file_open(&file, folder, name, error))
        return false;
    json_t *header = json_pack("{s{ss}}", "__metadata__", "format", "pt");
    json_int_t offset = 0;
    for (size_t i = 0; i < count; i++) {
        json_int_t end = offset + (json_int_t)byte_count(&tensors[i]);
        json_object_set_new(header, tensors[i].name,
                            json_pack("{ss so s[II]}", "dtype", "F32", "shape",
                                      shape_of(&tensors[i]), "data_offsets", offset, end));
        offset = end;
    }
    char *text = json_dumps(header, JSON_COMPACT);
    uint64_t length = (strlen(text) + 7) / 8 * 8;
    fwrite(&length, sizeof length, 1, file.stream);
    fprintf(file.stream, "%-*s", (int)length, text);
    for (size_t i = 0; i < count; i++)
        fwrite(tensors[i].data, 1, byte_count(&tensors[i]), file.stream);
    free(text);
    json_decref(header);
    return new_file_commit(&file, error);
}

static bool read_at(const struct safetensors *file, void *to, size_t count, uint64_t offset,
                    struct error *error) {
    for (size_t done = 0; done < count;) {
        ssize_t got =
            pread(file->descriptor, (char *)to + done, count - done, (off_t)(offset + done));
        if (got < 0 && errno != EINTR)
            return fail_errno(error, "read", file->path);
        if (got == 0)
            return fail(error, "%s: the file is cut short", file->path);
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

static bool check_entries(struct safetensors *file, uint64_t data_bytes, struct error *error) {
    json_object_del(file->header, "__metadata__");
    const char *name, *dtype;
    json_t *entry, *shape;
    json_object_foreach(file->header, name, entry) {
        json_int_t begin, end;
        if (json_unpack(entry, "{ss so s[II!]}", "dtype", &dtype, "shape", &shape, "data_offsets",
                        &begin, &end) != 0 ||
            !json_is_array(shape) || begin < 0 || end < begin)
            return fail(error, "%s: the header's entry for '%s' is malformed", file->path, name);
        if ((uint64_t)end > data_bytes)
            return fail(error, "%s: the file is cut short, within '%s'", file->path, name);
    }
    return true;
}

static bool read_header(struct safetensors *file, struct error *error) {
    struct stat status;
    uint64_t length;
    if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0)
        return fail_errno(error, "read", file->path);
    if (!read_at(file, &length, sizeof length, 0, error))
        return false;
    if (length > MAX_HEADER_BYTES)
        return fail(error, "%s: this is not a safetensors file", file->path);
    file->data_start = sizeof length + length;
    if (file->data_start > (uint64_t)status.st_size)
        return fail(error, "%s: the file is cut short, within its header", file->path);
    char *text = allocate(length, 1);
    json_error_t problem;
    bool ok = read_at(file, text, length, sizeof length, error);
    if (ok)
        file->header = json_loadb(text, length, JSON_REJECT_DUPLICATES, &problem);
    free(text);
    if (ok && !json_is_object(file->header))
        return fail(error, "%s: the header is not a JSON object: %s", file->path, problem.text);
    return ok && check_entries(file, (uint64_t)status.st_size - file->data_start, error);
}

bool safetensors_open(struct safetensors *file, const char *folder, const char *name,
                      struct error *error) {
    *file = (struct safetensors){.path = join_path(folder, name)};
    file->descriptor = open(file->path, O_RDONLY | O_CLOEXEC);
    if (read_header(file, error))
        return true;
    safetensors_close(file);
    return false;
}

void safetensors_close(struct safetensors *file) {
    if (file->descriptor >= 0)
        close(file->descriptor);
    json_decref(file->header);
    free(file->path);
}

static bool check_shape(const struct safetensors *file, const json_t *shape,
                        const struct named_tensor *tensor, struct error *error) {
    json_t *wanted = shape_of(tensor);
    bool ok = json_equal(shape, wanted);
    if (!ok) {
        char *found_text = json_dumps(shape, 0), *wanted_text = json_dumps(wanted, 0);
        fail(error, "%s: '%s' has the shape %.80s, but the model needs %s", file->path,
             tensor->name, found_text, wanted_text);
        free(found_text);
        free(wanted_text);
    }
    json_decref(wanted);
    return ok;
}

bool safetensors_read(const struct safetensors *file, const struct named_tensor *tensor,
                      struct error *error) {
    json_t *entry = json_object_get(file->header, tensor->name), *shape;
    const char *dtype;
    json_int_t begin, end;
    if (!entry)
        return fail(error, "%s: the tensor '%s' is missing", file->path, tensor->name);
    json_unpack(entry, "{ss so s[II]}", "dtype", &dtype, "shape", &shape, "data_offsets", &begin,
                &end);
    if (!check_shape(file, shape, tensor, error))
        return false;
    if (strcmp(dtype, "F32") != 0)
        return fail(error, "%s: '%s' has the type %s, not F32", file->path, tensor->name, dtype);
    if ((size_t)(end - begin) != byte_count(tensor))
        return fail(error, "%s: the bytes of '%s' do not fit its shape", file->path, tensor->name);
    return read_at(file, tensor->data, byte_count(tensor), file->data_start + (uint64_t)begin,
                   error);
}
