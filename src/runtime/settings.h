/* Defaults that come from the environment and the system. Each call reads them afresh. */
#ifndef FRIT_RUNTIME_SETTINGS_H
#define FRIT_RUNTIME_SETTINGS_H

#include <frit/core.h>

/* FRIT_MEMORY_LIMIT in bytes, for a device that has `total`; SIZE_MAX if it is not set. */
frit_status default_memory_limit(size_t total, size_t *bytes);

/* A variable that holds a size such as "2GiB", or `usual` if it is not set. */
frit_status size_variable(const char *name, size_t usual, size_t *bytes);

/* At least one byte, since a limit of 0 stands for the default. */
static inline size_t fraction_of(size_t total, double fraction) {
    double bytes = (double)total * fraction;
    return bytes < 1 ? 1 : (size_t)bytes;
}

/* How many ranks, this one among them, use the process's cores, and its cgroup's quota. */
typedef struct Sharing {
    int cores, quota;
} Sharing;

/* FRIT_THREADS, or else the least of what affinity, the cgroup and OMP_NUM_THREADS allow. */
frit_status default_threads(Sharing sharing, int *threads);

/* The cores, rounded up, that the tightest CPU quota on the process's cgroups allows, or INT_MAX.
 * `membership` is a file like /proc/self/cgroup, and `root` a folder like /sys/fs/cgroup. */
int cgroup_cores(const char *membership, const char *root);

/* The same for the tightest limit on memory, or INT64_MAX. */
int64_t cgroup_bytes(const char *membership, const char *root);

/* The machine's physical memory, or the part of it that the process's cgroups allow. */
size_t usable_memory(void);

#endif
