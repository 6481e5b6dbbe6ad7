/* Built as libcuda.so.1, it answers the questions by which ginc counts GPUs. */
#include <cuda.h>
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
    *pi = 8;
    return attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR && dev < gpu_count()
               ? CUDA_SUCCESS
               : CUDA_ERROR_INVALID_VALUE;
}
