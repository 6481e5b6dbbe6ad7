/* Built as libcuda.so.1, it answers the questions by which ginc counts GPUs. EMULATED_CAPABILITY is
 * theirs, such as 86. */
#include <cuda.h>
#include <stdbool.h>
#include <stdlib.h>

static long gpu_count(void) {
    const char *count = getenv("EMULATED_GPUS");
    return count ? strtol(count, NULL, 10) : 2;
}

CUresult cuInit(unsigned Flags) {
    return Flags ? CUDA_ERROR_INVALID_VALUE : gpu_count() > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return ordinal < gpu_count() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    const char *given = getenv("EMULATED_CAPABILITY");
    int capability = given ? (int)strtol(given, NULL, 10) : 80;
    bool is_major = attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    *pi = is_major ? capability / 10 : capability % 10;
    return (is_major || attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) && dev < gpu_count()
               ? CUDA_SUCCESS
               : CUDA_ERROR_INVALID_VALUE;
}
