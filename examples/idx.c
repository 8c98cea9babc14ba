/* An IDX file is two zero bytes, a type, a rank, big-endian 32-bit extents, and then the data. */
#include "idx.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { IDX_UINT8 = 8 };

static _Noreturn void reject(const char *path, const char *reason) {
    fprintf(stderr, "error: %s: %s\n", path, reason);
    exit(EXIT_FAILURE);
}

static void read_bytes(gzFile file, const char *path, void *bytes, int64_t count) {
    if (gzread(file, bytes, (unsigned)count) != count)
        reject(path, "the file is damaged or cut short");
}

static int64_t read_word(gzFile file, const char *path) {
    uint8_t bytes[4];
    read_bytes(file, path, bytes, sizeof bytes);
    return (int64_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

frit_buffer *idx_read(const char *folder, const char *name, int rank) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    gzFile file = gzopen(path, "rb");
    if (!file) {
        snprintf(path, sizeof path, "%s/%s.gz", folder, name);
        file = gzopen(path, "rb");
    }
    if (!file)
        reject(path, strerror(errno));
    if (read_word(file, path) != (IDX_UINT8 << 8 | rank))
        reject(path, "not an IDX file of bytes with the expected rank");

    frit_shape shape = {.rank = rank};
    int64_t size = 1;
    for (int axis = 0; axis < rank; axis++) {
        shape.dims[axis] = read_word(file, path);
        size *= shape.dims[axis];
        if (size == 0 || size > INT_MAX)
            reject(path, "the array is empty, or over 2 GiB");
    }
    void *data = malloc((size_t)size);
    if (!data)
        reject(path, strerror(errno));
    read_bytes(file, path, data, size);
    gzclose(file);

    frit_buffer *buffer = frit_buffer_borrow(FRIT_UINT8, shape, data, NULL, free, data);
    if (!buffer)
        reject(path, frit_last_error());
    return buffer;
}
