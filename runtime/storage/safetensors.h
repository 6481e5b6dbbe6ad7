/* safetensors.h: the format of weights on disk. Eight bytes give the length of a JSON header, which
 * lists each tensor's type, shape and bytes; the bytes follow. */
#pragma once

#include "support/files.h"

#include <stdint.h>

/* Float32 in memory. A vector has one row, and one dimension on disk. */
struct named_tensor {
    const char *name;
    size_t rows, cols;
    bool is_vector;
    float *data;
    uint32_t part, parts; /* if `parts` is set, the file joins that many side by side */
};

/* A joined tensor's parts must be listed in their order. Refuses what is not finite. */
bool safetensors_write(const char *folder, const char *name, const struct named_tensor *tensors,
                       size_t count, struct error *error);

/* For tensors that are not all at hand at once. It returns the data of number `index`, which need
 * last only until the next call. */
struct tensor_source {
    float *(*fetch)(void *context, size_t index);
    void *context;
};

/* None of them may be joined. After a failure, the file may be there, incomplete. */
bool safetensors_write_from(const char *folder, const char *name,
                            const struct named_tensor *tensors, size_t count,
                            struct tensor_source source, struct error *error);

struct safetensors {
    char *path;
    int descriptor;
    json_t *header; /* by name; the entries are known to tile the rest of the file */
    uint64_t data_start;
};

bool safetensors_open(struct safetensors *file, const char *folder, const char *name,
                      struct error *error);
void safetensors_close(struct safetensors *file);
/* Fails if the file lacks the tensor, or has another shape, or a type that is not a float. */
bool safetensors_check(const struct safetensors *file, const struct named_tensor *tensor,
                       struct error *error);
/* Checks likewise, and fills in `tensor->data`. */
bool safetensors_read(const struct safetensors *file, const struct named_tensor *tensor,
                      struct error *error);
