#include "base/system/temporary.h"

#include "base/hash.h"
#include "base/system/clock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#define DESCRIPTORS "/proc/self/fd"

enum { SECONDS_IN_A_DAY = 24 * 60 * 60 };

/* It is in each name that this machine gives. */
static unsigned machine_hash(void) {
    struct utsname machine = {0};
    uname(&machine);
    return (unsigned)hash_string(machine.nodename);
}

/* Containers may have the same names and process ids, so the time tells them apart. */
static void choose_path(Temporary *temporary, const char *folder) {
    static atomic_uint count;
    snprintf(temporary->path, sizeof temporary->path, "%s/.frit-%08x-%d-%u-%" PRIx64 ".tmp", folder,
             machine_hash(), (int)getpid(), count++, (uint64_t)clock_nanoseconds());
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    (void)remove(path);
    return 0;
}

static void remove_tree(const char *path) {
    enum { OPEN_FOLDERS = 4 };
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

/* Some shared file systems do not show one machine's locks to another. */
static void remove_if_abandoned(const char *path, bool is_from_here) {
    int descriptor = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return;
    struct stat status;
    if (!fstat(descriptor, &status) && status.st_uid == geteuid() &&
        (is_from_here || time(NULL) - status.st_mtime > SECONDS_IN_A_DAY) &&
        !flock(descriptor, LOCK_SH | LOCK_NB))
        remove_tree(path);
    close(descriptor);
}

static void remove_abandoned(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    char own_names[32];
    snprintf(own_names, sizeof own_names, ".frit-%08x-*", machine_hash());
    for (const struct dirent *entry = NULL; (entry = readdir(listing));) {
        if (fnmatch(".frit-*-*.tmp", entry->d_name, 0))
            continue;
        char path[PATH_MAX + NAME_MAX + 2];
        snprintf(path, sizeof path, "%s/%s", folder, entry->d_name);
        remove_if_abandoned(path, !fnmatch(own_names, entry->d_name, 0));
    }
    closedir(listing);
}

/* False if another process took it for abandoned before it was locked. On a file system that has no
 * locks, nothing is ever taken for abandoned. */
static bool lock(const Temporary *temporary) {
    if (flock(temporary->descriptor, LOCK_EX | LOCK_NB))
        return errno != EWOULDBLOCK;
    return !access(temporary->path, F_OK);
}

/* `make` gives a descriptor, or -1. */
static bool make_named(Temporary *temporary, const char *folder, mode_t mode,
                       int (*make)(const char *path, mode_t mode)) {
    for (;;) {
        choose_path(temporary, folder);
        temporary->descriptor = make(temporary->path, mode);
        temporary->is_open = temporary->is_named = temporary->descriptor >= 0;
        if (!temporary->is_open || lock(temporary))
            return temporary->is_open;
        temporary_close(temporary);
    }
}

static int make_file(const char *path, mode_t mode) {
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

static int make_folder(const char *path, mode_t mode) {
    int descriptor = -1;
    while (!mkdir(path, mode) &&
           (descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 && errno == ENOENT)
        continue; /* another process took it for abandoned */
    return descriptor;
}

bool temporary_file(Temporary *file, const char *folder, mode_t mode) {
    remove_abandoned(folder);
    int nameless =
        access(DESCRIPTORS, X_OK) ? -1 : open(folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
    if (nameless < 0)
        return make_named(file, folder, mode, make_file);
    *file = (Temporary){.is_open = true, .descriptor = nameless};
    flock(nameless, LOCK_EX | LOCK_NB);
    choose_path(file, folder);
    return true;
}

bool temporary_folder(Temporary *folder, const char *parent) {
    remove_abandoned(parent);
    return make_named(folder, parent, S_IRWXU, make_folder);
}

/* A link cannot replace a file, so a nameless one takes a temporary name first. */
bool temporary_keep(Temporary *file, const char *path) {
    char self[64];
    snprintf(self, sizeof self, DESCRIPTORS "/%d", file->descriptor);
    if (!file->is_named && linkat(AT_FDCWD, self, AT_FDCWD, file->path, AT_SYMLINK_FOLLOW))
        return false;
    file->is_named = rename(file->path, path) != 0;
    return !file->is_named;
}

void temporary_close(Temporary *temporary) {
    int cause = errno;
    if (temporary->is_open) {
        close(temporary->descriptor);
        if (temporary->is_named)
            remove_tree(temporary->path);
    }
    temporary->is_open = false;
    errno = cause;
}
