/* Temporary files and folders that do not stay for good when their process is killed.
 *
 * Each is locked for as long as its descriptor is open. Whoever next makes one in the same folder
 * removes those that have been abandoned. The calls that fail leave their cause in errno. */
#ifndef FRIT_BASE_SYSTEM_TEMPORARY_H
#define FRIT_BASE_SYSTEM_TEMPORARY_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/* Zeroed, it is closed. */
typedef struct Temporary {
    bool is_open;
    bool is_named; /* and so there is something at `path` */
    int descriptor;
    char path[PATH_MAX + 128];
} Temporary;

/* A file to write in `folder`. Where the file system can, it has no name, and so ends with the
 * process. */
bool temporary_file(Temporary *file, const char *folder, mode_t mode);

/* An empty folder that only this user can enter. */
bool temporary_folder(Temporary *folder, const char *parent);

/* Makes the file last, at `path` in the same folder, in place of what was there. */
bool temporary_keep(Temporary *file, const char *path);

/* Removes it, with all that it holds, unless it was kept. This leaves errno alone. */
void temporary_close(Temporary *temporary);

#endif
