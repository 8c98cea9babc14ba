/* Reads the FRIT_* variables, and finds how many cores and bytes the process may really use. */
#include "runtime/settings.h"

#include "base/error.h"
#include "base/integer.h"

#include <ctype.h>
#include <frit/resources.h>
#include <limits.h>
#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define OWN_CGROUPS "/proc/self/cgroup"
#define CGROUP_ROOT "/sys/fs/cgroup"

/* An empty variable counts as one that is not set. */
static const char *variable(const char *name) {
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

/* Reads digits with an optional fraction, and skips spaces after them. strtod would follow the
 * locale, and take "nan". */
static const char *parse_decimal(const char *text, double *number) {
    double digits = 0;
    double scale = 1;
    for (; isdigit((unsigned char)*text); text++)
        digits = digits * 10 + (*text - '0');
    if (*text == '.')
        for (text++; isdigit((unsigned char)*text); text++) {
            digits = digits * 10 + (*text - '0');
            scale *= 10;
        }
    *number = digits / scale;
    return text + strspn(text, " ");
}

/* The bytes in a size such as "2GiB", or 0 for text that is none. */
static size_t parse_size(const char *text) {
    static const struct {
        const char *name;
        double bytes;
    } units[] = {{"", 1},      {"B", 1},        {"kB", 1e3},     {"MB", 1e6},     {"GB", 1e9},
                 {"TB", 1e12}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}};
    double number = 0;
    const char *unit = parse_decimal(text, &number);
    for (int i = 0; i < COUNT_OF(units); i++)
        if (strcasecmp(unit, units[i].name) == 0 && number * units[i].bytes < 0x1p63)
            return (size_t)(number * units[i].bytes);
    return 0;
}

frit_status size_variable(const char *name, size_t usual, size_t *bytes) {
    const char *text = variable(name);
    *bytes = text ? parse_size(text) : usual;
    if (text && !*bytes)
        return fail(FRIT_ERROR_VALUE,
                    "%s is \"%s\", but must be a positive size such as 1048576, 500MB or 2GiB",
                    name, text);
    return FRIT_OK;
}

frit_status default_memory_limit(size_t total, size_t *bytes) {
    const char *text = variable("FRIT_MEMORY_LIMIT");
    if (!text) {
        *bytes = SIZE_MAX;
        return FRIT_OK;
    }
    double number = 0;
    const char *unit = parse_decimal(text, &number);
    bool is_percentage = strcmp(unit, "%") == 0;
    if (is_percentage || (!*unit && strchr(text, '.'))) {
        double fraction = is_percentage ? number / 100 : number;
        *bytes = fraction > 0 && fraction <= 1 ? fraction_of(total, fraction) : 0;
    } else {
        *bytes = parse_size(text);
    }
    if (!*bytes)
        return fail(FRIT_ERROR_VALUE,
                    "FRIT_MEMORY_LIMIT is \"%s\", but must be a positive size such as 1048576, "
                    "500MB or 2GiB, or a fraction such as 0.5 or 50%%",
                    text);
    return FRIT_OK;
}

/* The first or second number in a file; 0 if it is missing, as in the quota "max". */
static int64_t read_number(const char *folder, const char *name, int position) {
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    long long numbers[2];
    int count = fscanf(file, "%lld %lld", &numbers[0], &numbers[1]);
    fclose(file);
    return position < count ? numbers[position] : 0;
}

/* Version 2 of cgroups keeps the quota and its period in one file, and version 1 in two. */
static int64_t folder_cores(const char *folder) {
    int64_t quota = read_number(folder, "cpu.max", 0);
    int64_t period =
        quota > 0 ? read_number(folder, "cpu.max", 1) : read_number(folder, "cpu.cfs_period_us", 0);
    if (quota <= 0)
        quota = read_number(folder, "cpu.cfs_quota_us", 0);
    return quota > 0 && period > 0 ? ceil_div(quota, period) : INT64_MAX;
}

static int64_t folder_bytes(const char *folder) {
    int64_t limit = read_number(folder, "memory.max", 0);
    if (limit <= 0)
        limit = read_number(folder, "memory.limit_in_bytes", 0);
    return limit > 0 ? limit : INT64_MAX;
}

/* What one group's folder allows of a resource, or INT64_MAX. */
typedef int64_t Allowance(const char *folder);

/* A group is bound by each of its ancestors. In a container, only the topmost may be visible. */
static int64_t group_limit(const char *root, const char *controllers, const char *group,
                           Allowance *allowance) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, group);
    int64_t limit = INT64_MAX;
    for (char *slash = NULL; (slash = strrchr(folder, '/')) && slash >= folder + strlen(root);
         *slash = '\0')
        limit = min64(limit, allowance(folder));
    return limit;
}

static int64_t cgroup_limit(const char *membership, const char *root, const char *controller,
                            Allowance *allowance) {
    FILE *file = fopen(membership, "re");
    if (!file)
        return INT64_MAX;
    int64_t limit = INT64_MAX;
    char line[PATH_MAX / 2];
    while (fgets(line, sizeof line, file)) { /* number:controllers:group */
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group)
            continue;
        *group++ = '\0';
        group[strcspn(group, "\n")] = '\0';
        if (!*controllers || strstr(controllers, controller))
            limit = min64(limit, group_limit(root, controllers, group, allowance));
    }
    fclose(file);
    return limit;
}

int cgroup_cores(const char *membership, const char *root) {
    return (int)min64(cgroup_limit(membership, root, "cpu", folder_cores), INT_MAX);
}

int64_t cgroup_bytes(const char *membership, const char *root) {
    return cgroup_limit(membership, root, "memory", folder_bytes);
}

size_t usable_memory(void) {
    int64_t physical = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return (size_t)min64(physical, cgroup_bytes(OWN_CGROUPS, CGROUP_ROOT));
}

static int64_t affinity_cores(void) {
    /* Where OpenMP binds threads, it has narrowed this thread's affinity to a single place. */
    if (omp_get_proc_bind() != omp_proc_bind_false)
        return omp_get_num_procs();
    cpu_set_t set;
    if (sched_getaffinity(0, sizeof set, &set) == 0)
        return CPU_COUNT(&set);
    return sysconf(_SC_NPROCESSORS_ONLN);
}

/* The variable belongs to OpenMP, which reports a bad value itself. It may be a list. */
static int64_t openmp_threads(void) {
    const char *text = variable("OMP_NUM_THREADS");
    int64_t threads = text ? strtoll(text, NULL, 10) : 0;
    return threads > 0 ? threads : INT_MAX;
}

frit_status default_threads(Sharing sharing, int *threads) {
    const char *text = variable("FRIT_THREADS");
    if (!text) {
        int64_t cores = min64(affinity_cores() / sharing.cores,
                              cgroup_cores(OWN_CGROUPS, CGROUP_ROOT) / sharing.quota);
        *threads = (int)clamp64(min64(cores, openmp_threads()), 1, FRIT_MAX_THREADS);
        return FRIT_OK;
    }
    char *end = NULL;
    int64_t number = strtoll(text, &end, 10);
    if (*end || number < 1 || number > FRIT_MAX_THREADS)
        return fail(FRIT_ERROR_VALUE,
                    "FRIT_THREADS is \"%s\", but must be a whole number from 1 to %d", text,
                    FRIT_MAX_THREADS);
    *threads = (int)number;
    return FRIT_OK;
}
