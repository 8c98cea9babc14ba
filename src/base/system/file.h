/* Reading files, and writing them so that they appear whole or not at all.
 *
 * A failure of the system is FRIT_ERROR_FILE. Its cause is in errno, which closing leaves alone. */
#ifndef FRIT_BASE_SYSTEM_FILE_H
#define FRIT_BASE_SYSTEM_FILE_H

#include "base/arena.h"
#include "base/system/temporary.h"

/* False at an error, or at the end of the file. */
bool read_all(int descriptor, void *data, size_t size);
bool write_all(int descriptor, const void *data, size_t size);

/* Fails with "cannot <verb> <path>: <what errno says>". */
frit_status fail_file(const char *verb, const char *path);

/* A regular file, read from start to end. Zeroed, it is closed. */
typedef struct Source {
    const char *path;
    bool is_open;
    int descriptor;
    uint64_t size;
} Source;

frit_status source_open(Source *source, const char *path);
frit_status source_read(Source *source, void *data, size_t size);
void source_close(Source *source);

/* An atomic save: a temporary file, which takes the place and permissions of the one at `path` when
 * it is committed. Zeroed, it is closed. */
typedef struct Draft {
    const char *path;
    char target[PATH_MAX];     /* `path`, past any symbolic links */
    char folder[PATH_MAX + 1]; /* the target's */
    Temporary file;
} Draft;

frit_status draft_open(Draft *draft, const char *path);
frit_status draft_write(Draft *draft, const void *data, size_t size);
/* Waits until what was written is on the disk, so that a commit has only to rename it. */
frit_status draft_flush(Draft *draft);
/* Commits the draft if `status` is FRIT_OK, and otherwise removes it. Returns the outcome. */
frit_status draft_close(Draft *draft, frit_status status);

/* What follows the last slash. */
const char *base_name(const char *path);
/* The path of the file `name` in the folder of `path`. Call it inside an arena_run. */
const char *path_beside(Arena *arena, const char *path, const char *name);

#endif
