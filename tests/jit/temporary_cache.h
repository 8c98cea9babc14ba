/* A disk cache of a test's own, for a suite's `.init` and `.fini`. */
#ifndef FRIT_TESTS_JIT_TEMPORARY_CACHE_H
#define FRIT_TESTS_JIT_TEMPORARY_CACHE_H

#include <criterion/criterion.h>
#include <frit/frit.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

static char cache_path[] = "/tmp/frit-cache-XXXXXX";

static inline void make_temporary_cache(void) {
    cr_assert(mkdtemp(cache_path));
    cr_assert_eq(frit_cache_set_directory(cache_path), FRIT_OK);
    frit_cache_set_enabled(true);
    frit_set_threads(1);
}

static inline int remove_one(const char *path, const struct stat *status, int kind,
                             struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static inline void remove_temporary_cache(void) {
    nftw(cache_path, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

#endif
