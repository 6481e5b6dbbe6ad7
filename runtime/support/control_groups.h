/* control_groups.h: the limits that a container or a batch scheduler puts on this process. Each is
 * the tightest on its own group and those above it, of either version, or else infinity. `root` is
 * what comes before /proc and /sys: an empty string, but in tests. */
#pragma once

double core_quota(const char *root);
double memory_quota(const char *root);
