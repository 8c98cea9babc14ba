/* A working directory of a test's own, for a suite's `.init` and `.fini`, and files in it. */
#ifndef FRIT_TESTS_FILES_FOLDER_H
#define FRIT_TESTS_FILES_FOLDER_H

#include "jit/temporary_cache.h"

#include <glob.h>
#include <string.h>
#include <unistd.h>

static inline void enter_folder(void) {
    cr_assert(mkdtemp(cache_path) && !chdir(cache_path));
}

static inline void leave_folder(void) {
    remove_temporary_cache();
}

static inline void write_file(const char *path, const void *data, size_t size) {
    FILE *file = fopen(path, "wb");
    cr_assert(file && fwrite(data, 1, size, file) == size && !fclose(file));
}

/* Hidden ones too. */
static inline size_t count_files(void) {
    glob_t found = {0};
    glob("*", GLOB_PERIOD, NULL, &found);
    size_t count = found.gl_pathc - 2;
    globfree(&found);
    return count;
}

#define EXPECT_FAILURE(failed, status, text)                                                 \
    cr_expect((failed) && frit_last_status() == (status) && strstr(frit_last_error(), text), \
              "wanted \"%s\", but status %d: %s", text, frit_last_status(), frit_last_error())

#endif
