/* Any bytes as a safetensors file. A tensor that passes its check must be readable. */
#include "as_file.h"
#include "storage/safetensors.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct safetensors file;
    struct error error;
    if (!safetensors_open(&file, NULL, as_file(data, size), &error))
        return 0;
    const char *name;
    const json_t *entry;
    json_object_foreach(file.header, name, entry) {
        const json_t *shape = json_object_get(entry, "shape");
        bool is_vector = json_array_size(shape) == 1;
        size_t rows = is_vector ? 1 : (size_t)json_integer_value(json_array_get(shape, 0));
        size_t cols = (size_t)json_integer_value(json_array_get(shape, !is_vector));
        uint32_t parts = cols % 3 ? 0 : 3;
        struct named_tensor tensor = {.name = name,
                                      .rows = rows,
                                      .cols = parts ? cols / 3 : cols,
                                      .is_vector = is_vector,
                                      .part = parts ? 2 : 0,
                                      .parts = parts};
        if (!safetensors_check(&file, &tensor, &error))
            continue;
        float *values = allocate(rows * tensor.cols, sizeof(float));
        if (!safetensors_read(&file, &tensor, 0, rows / 2, values, &error) ||
            !safetensors_read(&file, &tensor, rows / 2, rows, values + rows / 2 * tensor.cols,
                              &error))
            abort();
        free(values);
    }
    safetensors_close(&file);
    return 0;
}
