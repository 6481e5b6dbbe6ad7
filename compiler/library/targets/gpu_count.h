/* gpu_count.h: asks the driver, if there is one, so ginc itself needs no CUDA library. */
#pragma once

#include <stddef.h>

/* This machine's first GPUs, up to any that is too old. 0 if ginc was built without CUDA. */
size_t count_usable_gpus(void);

enum { OLDEST_CAPABILITY = 80 };

/* Such as 86 for compute capability 8.6; 0 if there is no such GPU. */
int gpu_capability(size_t index);
