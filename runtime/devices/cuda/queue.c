#include "devices/cuda/queue.h"

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>

enum { OLDEST_ARCHITECTURE = 8 };

bool count_gpus(size_t *count, struct error *error) {
    static const char advice[] = "to use the CPU, compile with --no_cuda";
    int driver = 0, found = 0;
    cudaError_t status = cudaDriverGetVersion(&driver);
    if (status == cudaSuccess && driver == 0)
        return fail(error, "this program needs a GPU, and there is no NVIDIA driver here; %s",
                    advice);
    status = status == cudaSuccess ? cudaGetDeviceCount(&found) : status;
    if (status == cudaErrorInsufficientDriver)
        return fail(error, "the NVIDIA driver is for CUDA %d.%d, and this program needs %d; %s",
                    driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000, advice);
    *count = (size_t)found;
    return (status == cudaSuccess && found > 0) ||
           fail(error, "this program needs a GPU, and CUDA finds none (%s); %s",
                cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status), advice);
}

bool gpu_fail(struct gpu_queue *queue, const char *format, ...) {
    if (queue->has_failed)
        return false;
    char text[sizeof queue->error.text];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    queue->has_failed = true;
    return fail(&queue->error, "GPU %d: %s", queue->index, text);
}

bool gpu_check(struct gpu_queue *queue, cudaError_t status, const char *call) {
    return status == cudaSuccess ||
           gpu_fail(queue, "%s failed: %s", call, cudaGetErrorString(status));
}

bool gpu_queue_use(struct gpu_queue *queue) {
    return CUDA(queue, cudaSetDevice, queue->index);
}

bool gpu_queue_wait(struct gpu_queue *queue) {
    while (queue->check_network && !queue->has_failed &&
           cudaStreamQuery(queue->stream) == cudaErrorNotReady) {
        if (!queue->check_network(queue))
            return false;
        sched_yield();
    }
    return CUDA(queue, cudaStreamSynchronize, queue->stream);
}

bool gpu_queue_open(struct gpu_queue *queue, size_t index) {
    *queue = (struct gpu_queue){(int)index};
    struct cudaDeviceProp properties;
    if (!gpu_queue_use(queue) || !CUDA(queue, cudaGetDeviceProperties, &properties, queue->index))
        return false;
    snprintf(queue->name, sizeof queue->name, "%s", properties.name);
    queue->shared_bytes = properties.sharedMemPerBlockOptin;
    if (properties.major < OLDEST_ARCHITECTURE)
        return gpu_fail(queue, "the %s has compute capability %d.%d, and ginc needs %d.0 or more",
                        queue->name, properties.major, properties.minor, OLDEST_ARCHITECTURE);
    if (!CUDA(queue, cudaStreamCreateWithFlags, &queue->stream, cudaStreamNonBlocking))
        return false;
    cublasStatus_t status = cublasLtCreate(&queue->blas);
    return status == CUBLAS_STATUS_SUCCESS ||
           gpu_fail(queue, "cublasLtCreate failed: %s", cublasLtGetStatusString(status));
}

void gpu_queue_close(struct gpu_queue *queue) {
    cublasStatus_t status = queue->blas ? cublasLtDestroy(queue->blas) : CUBLAS_STATUS_SUCCESS;
    if (status != CUBLAS_STATUS_SUCCESS)
        gpu_fail(queue, "cublasLtDestroy failed: %s", cublasLtGetStatusString(status));
    if (queue->stream)
        gpu_check(queue, cudaStreamDestroy(queue->stream), "cudaStreamDestroy");
}

void *gpu_workspace(struct gpu_queue *queue, size_t bytes) {
    if (bytes > queue->workspace_bytes && queue->is_planning)
        queue->workspace_bytes = bytes;
    else if (bytes > queue->workspace_bytes)
        gpu_fail(queue, "a kernel wants more workspace than was planned");
    return queue->workspace;
}
