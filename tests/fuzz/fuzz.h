/* What the libFuzzer targets share. scripts/fuzz builds and runs them. */
#ifndef FRIT_TESTS_FUZZ_FUZZ_H
#define FRIT_TESTS_FUZZ_FUZZ_H

#include <frit/frit.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool holds, const char *what) {
    if (holds)
        return;
    (void)fprintf(stderr, "Wanted: %s. The latest error: %s\n", what, frit_last_error());
    abort();
}

/* Bad input may be refused, but is never a bug in frit. */
static inline bool succeeded(bool ok) {
    require(ok || (frit_last_status() && frit_last_status() != FRIT_ERROR_INTERNAL), "a refusal");
    return ok;
}

/* The path of a file in memory, which holds these bytes until the next call. */
static inline const char *as_file(const uint8_t *data, size_t size) {
    static int file;
    static char path[32];
    if (!file) {
        file = memfd_create("input", 0);
        (void)snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    }
    require(!ftruncate(file, 0) && pwrite(file, data, size, 0) == (ssize_t)size, "a file");
    return path;
}

/* Takes the buffer, and touches all of it. No element is widened by more than twice. */
static inline void check_buffer(frit_buffer *buffer, size_t file_size) {
    require(buffer && frit_buffer_bytes(buffer) <= 2 * file_size, "no more than the file holds");
    frit_buffer_free(frit_buffer_copy(buffer));
    frit_buffer_free(buffer);
}

#endif
