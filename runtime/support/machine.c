#include "support/machine.h"

#include "support/files.h"

#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

double steady_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* The first number in a control group's file, over the second if there is one. Else infinity. */
static double read_limit(const char *folder, const char *name) {
    char *path = join_path(folder, name);
    byte_array text = {0};
    struct error ignored;
    double limit = INFINITY;
    if (read_whole_file(path, 1 << 20, &text, &ignored)) {
        char *rest;
        double first = strtod(text.items, &rest), second = strtod(rest, NULL);
        if (first > 0)
            limit = second > 0 ? first / second : first;
    }
    free(text.items);
    free(path);
    return limit;
}

/* The tightest limit on our control group (version 2) and those above it. */
static double group_limit(const char *name) {
    byte_array groups = {0};
    struct error ignored;
    const char *own = "";
    if (read_whole_file("/proc/self/cgroup", 1 << 20, &groups, &ignored) &&
        strncmp(groups.items, "0::", 3) == 0)
        own = groups.items + 3;
    const char root[] = "/sys/fs/cgroup";
    char *folder = format_string("%s%.*s/", root, (int)strcspn(own, "\n"), own);
    double limit = INFINITY;
    while (strlen(folder) >= sizeof root) {
        *strrchr(folder, '/') = '\0';
        limit = fmin(limit, read_limit(folder, name));
    }
    free(folder);
    free(groups.items);
    return limit;
}

size_t machine_cores(void) {
    cpu_set_t mask;
    double cores = sched_getaffinity(0, sizeof mask, &mask) == 0
                       ? CPU_COUNT(&mask)
                       : (double)sysconf(_SC_NPROCESSORS_ONLN);
    double quota = group_limit("cpu.max");
    double old_quota = read_limit("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us");
    if (isfinite(old_quota))
        quota = fmin(quota, old_quota / read_limit("/sys/fs/cgroup/cpu", "cpu.cfs_period_us"));
    return (size_t)fmax(1, fmin(cores, ceil(quota)));
}

size_t machine_memory_bytes(void) {
    double bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    bytes = fmin(bytes, read_limit("/sys/fs/cgroup/memory", "memory.limit_in_bytes"));
    return (size_t)fmin(bytes, group_limit("memory.max"));
}

bool machine_supports(const char *march) {
#if defined(__x86_64__)
    bool has_v3 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                  __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
    if (strcmp(march, "x86-64-v3") == 0)
        return has_v3;
    if (strcmp(march, "x86-64-v4") == 0)
        return has_v3 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512vl");
#elif defined(__aarch64__)
    if (strcmp(march, "armv8-a") == 0)
        return true;
#endif
    return strcmp(march, "generic") == 0;
}
