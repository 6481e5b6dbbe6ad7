#include "library/targets/gpu_count.h"

#include "support/build_config.h"

#include <dlfcn.h>
#include <stdbool.h>

int gpu_capability(size_t index) {
    enum { SUCCESS = 0, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };
    void *driver = GINC_HAS_CUDA ? dlopen("libcuda.so.1", RTLD_NOW) : NULL;
    if (!driver)
        return 0;
    int (*init)(unsigned) = (int (*)(unsigned))dlsym(driver, "cuInit");
    int (*get)(int *, int) = (int (*)(int *, int))dlsym(driver, "cuDeviceGet");
    int (*ask)(int *, int, int) = (int (*)(int *, int, int))dlsym(driver, "cuDeviceGetAttribute");
    if (!init || !get || !ask || init(0) != SUCCESS)
        return 0;
    int device, major, minor;
    bool is_there = get(&device, (int)index) == SUCCESS &&
                    ask(&major, CAPABILITY_MAJOR, device) == SUCCESS &&
                    ask(&minor, CAPABILITY_MINOR, device) == SUCCESS;
    return is_there ? 10 * major + minor : 0;
}

size_t count_usable_gpus(void) {
    size_t count = 0;
    while (gpu_capability(count) >= OLDEST_CAPABILITY)
        count++;
    return count;
}
