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
};

bool safetensors_write(const char *folder, const char *name, const struct named_tensor *tensors,
                       size_t count, struct error *error);

struct safetensors {
    char *path;
    int descriptor;
    json_t *header; /* by name; every entry has been checked against the file's size */
    uint64_t data_start;
};

bool safetensors_open(struct safetensors *file, const char *folder, const char *name,
                      struct error *error);
void safetensors_close(struct safetensors *file);
/* Fills in `tensor->data`. Fails if the file lacks it, or has another shape or type. */
bool safetensors_read(const struct safetensors *file, const struct named_tensor *tensor,
                      struct error *error);
