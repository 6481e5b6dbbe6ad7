#include "library/targets/gpu_count.h"

#include "support/build_config.h"

#include <dlfcn.h>

size_t count_usable_gpus(void) {
    enum { SUCCESS = 0, COMPUTE_CAPABILITY_MAJOR = 75, OLDEST_ARCHITECTURE = 8 };
    void *driver = GINC_HAS_CUDA ? dlopen("libcuda.so.1", RTLD_NOW) : NULL;
    if (!driver)
        return 0;
    int (*init)(unsigned) = (int (*)(unsigned))dlsym(driver, "cuInit");
    int (*get)(int *, int) = (int (*)(int *, int))dlsym(driver, "cuDeviceGet");
    int (*ask)(int *, int, int) = (int (*)(int *, int, int))dlsym(driver, "cuDeviceGetAttribute");
    if (!init || !get || !ask || init(0) != SUCCESS)
        return 0;
    int count = 0, device, major;
    while (get(&device, count) == SUCCESS &&
           ask(&major, COMPUTE_CAPABILITY_MAJOR, device) == SUCCESS && major >= OLDEST_ARCHITECTURE)
        count++;
    return (size_t)count;
}
