#include "support/control_groups.h"

#include "support/files.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_FILE = 1 << 20 };

/* The first number in a file, divided by the second if there is one. Infinity if there is none. */
static double read_limit(const char *folder, const char *name) {
    char *path = join_path(folder, name);
    byte_array text = {0};
    struct error ignored;
    double limit = INFINITY;
    if (read_whole_file(path, LONGEST_FILE, &text, &ignored)) {
        char *rest;
        double first = strtod(text.items, &rest), second = strtod(rest, NULL);
        if (first > 0)
            limit = second > 0 ? first / second : first;
    }
    free(text.items);
    free(path);
    return limit;
}

static double cores_in(const char *folder) {
    double quota = read_limit(folder, "cpu.cfs_quota_us");
    return isfinite(quota) ? quota / read_limit(folder, "cpu.cfs_period_us")
                           : read_limit(folder, "cpu.max");
}

static double bytes_in(const char *folder) {
    return fmin(read_limit(folder, "memory.limit_in_bytes"), read_limit(folder, "memory.max"));
}

/* Lines are "number:controller,controller:path". Version 2's names no controller. */
static char *own_group(const char *root, const char *controller) {
    char *path = format_string("%s/proc/self/cgroup", root), *group = NULL, *place;
    char *wanted = format_string(",%s,", controller);
    byte_array text = {0};
    struct error ignored;
    bool is_read = read_whole_file(path, LONGEST_FILE, &text, &ignored);
    for (char *line = is_read ? strtok_r(text.items, "\n", &place) : NULL; line && !group;
         line = strtok_r(NULL, "\n", &place)) {
        const char *first = strchr(line, ':'), *second = first ? strchr(first + 1, ':') : NULL;
        if (!second)
            continue;
        char *listed = format_string(",%.*s,", (int)(second - first - 1), first + 1);
        if (strstr(listed, wanted))
            group = format_string("%s", second + 1);
        free(listed);
    }
    free(text.items);
    free(wanted);
    free(path);
    return group;
}

/* The lowest limit from the process's own group up to the root. In a container that group's folder
 * may be missing, and its limits are then at the root. */
static double tightest(const char *root, const char *controller, double (*limit_in)(const char *)) {
    char *top = format_string("%s/sys/fs/cgroup%s%s", root, *controller ? "/" : "", controller);
    char *group = own_group(root, controller);
    char *folder = format_string("%s%s/", top, group ? group : "");
    double limit = INFINITY;
    while (strlen(folder) > strlen(top)) {
        *strrchr(folder, '/') = '\0';
        limit = fmin(limit, limit_in(folder));
    }
    free(folder);
    free(group);
    free(top);
    return limit;
}

double core_quota(const char *root) {
    return fmin(tightest(root, "", cores_in), tightest(root, "cpu", cores_in));
}

double memory_quota(const char *root) {
    return fmin(tightest(root, "", bytes_in), tightest(root, "memory", bytes_in));
}
