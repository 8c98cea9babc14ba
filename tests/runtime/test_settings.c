/* Settings from the environment, and the default number of threads. */
#include "handmade.h"
#include "runtime/settings.h"

#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

Test(settings, sizes) {
    const struct {
        const char *text;
        size_t bytes;
    } good[] = {{"123", 123},         {"2GiB", 2147483648}, {"1.5 MiB", 1572864},
                {"500mb", 500000000}, {".5kB", 500},        {"", SIZE_MAX},
                {"0.25", 250},        {"1.0", 1000},        {"12.5%", 125}};
    size_t bytes = 0;
    for (int i = 0; i < 9; i++) {
        setenv("FRIT_MEMORY_LIMIT", good[i].text, 1);
        cr_expect(!default_memory_limit(1000, &bytes) && bytes == good[i].bytes, "%s",
                  good[i].text);
    }
    const char *bad[] = {"0",     "-1",  "GiB", "2G",   "1,5GB", "nan", "1e9", "9999999999TiB",
                         "1GiBs", "1.5", "0.0", "101%", "%"};
    for (int i = 0; i < 13; i++) {
        setenv("FRIT_MEMORY_LIMIT", bad[i], 1);
        EXPECT_ERROR(default_memory_limit(1000, &bytes), FRIT_ERROR_VALUE, "FRIT_MEMORY_LIMIT");
    }
}

Test(settings, a_call_overrides_the_variable) {
    setenv("FRIT_THREADS", "5", 1);
    setenv("OMP_NUM_THREADS", "1", 1);
    cr_expect_eq(frit_get_threads(), 5);
    cr_assert_eq(frit_set_threads(3), FRIT_OK);
    EXPECT_ERROR(frit_set_threads(-1), FRIT_ERROR_VALUE, "-1");
    EXPECT_ERROR(frit_set_threads(FRIT_MAX_THREADS + 1), FRIT_ERROR_VALUE, "1025");
    cr_expect_eq(frit_get_threads(), 3);
    unsetenv("FRIT_THREADS");
    cr_assert_eq(frit_set_threads(0), FRIT_OK);
    cr_expect_eq(frit_get_threads(), 1);
}

Test(settings, a_bad_thread_count_is_never_ignored) {
    const char *bad[] = {"0", "-2", "two", "2x", "1.5", "1025", "99999999999999999999"};
    for (int i = 0; i < 7; i++) {
        setenv("FRIT_THREADS", bad[i], 1);
        EXPECT_ERROR(frit_get_threads(), 0, bad[i]);
        EXPECT_ERROR(frit_set_threads(0), FRIT_ERROR_VALUE, "FRIT_THREADS");
    }
}

Test(settings, affinity_bounds_the_default) {
    if (getenv("OMP_PROC_BIND") || getenv("OMP_PLACES"))
        cr_skip_test("OpenMP manages affinity");
    unsetenv("FRIT_THREADS");
    setenv("OMP_NUM_THREADS", "8,2", 1);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    cr_assert_eq(sched_setaffinity(0, sizeof one, &one), 0);
    cr_expect_eq(frit_get_threads(), 1);
}

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

Test(settings, the_tightest_cgroup_memory_limit_counts) {
    char root[] = "/tmp/frit-cgroup-XXXXXX";
    cr_assert(mkdtemp(root) && chdir(root) == 0);
    cr_assert(!mkdir("a", 0700) && !mkdir("a/b", 0700) && !mkdir("memory", 0700));
    write_file("member", "0::/a/b\n");
    write_file("a/b/memory.max", "max\n");
    cr_expect_eq(cgroup_bytes("member", root), INT64_MAX);
    write_file("a/memory.max", "8589934592\n");
    cr_expect_eq(cgroup_bytes("member", root), INT64_C(8) << 30);

    write_file("member", "4:memory:/hidden/group\n1:cpu:/a\n");
    write_file("memory/memory.limit_in_bytes", "1048576\n");
    cr_expect_eq(cgroup_bytes("member", root), 1 << 20);
    cr_expect_eq(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

Test(settings, the_tightest_cgroup_quota_counts) {
    char root[] = "/tmp/frit-cgroup-XXXXXX";
    cr_assert(mkdtemp(root) && chdir(root) == 0);
    cr_assert(!mkdir("a", 0700) && !mkdir("a/b", 0700) && !mkdir("cpu,cpuacct", 0700));
    cr_expect_eq(cgroup_cores("member", root), INT_MAX);

    write_file("member", "0::/a/b\n");
    write_file("a/b/cpu.max", "max 100000\n");
    cr_expect_eq(cgroup_cores("member", root), INT_MAX);
    write_file("a/cpu.max", "550000 100000\n");
    cr_expect_eq(cgroup_cores("member", root), 6);
    write_file("cpu.max", "400000 100000\n");
    cr_expect_eq(cgroup_cores("member", root), 4);
    cr_assert_eq(remove("cpu.max"), 0);

    write_file("member", "nonsense\n4:memory:/a\n1:cpu,cpuacct:/hidden/group\n");
    write_file("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    write_file("cpu,cpuacct/cpu.cfs_period_us", "50000\n");
    cr_expect_eq(cgroup_cores("member", root), INT_MAX);
    write_file("cpu,cpuacct/cpu.cfs_quota_us", "150000\n");
    cr_expect_eq(cgroup_cores("member", root), 3);
    cr_expect_eq(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}
