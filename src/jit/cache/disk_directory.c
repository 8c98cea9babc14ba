/* Listing a large cache takes longer than a compile, so writers keep a tally: a file to which each
 * appends a byte for every block that it takes. Only when that passes the limit does one list the
 * directory, remove what has gone unused for longest, and correct the tally. */
#include "jit/cache/disk_directory.h"

#include "base/arena.h"
#include "base/digest.h"
#include "base/integer.h"
#include "jit/cache/settings.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define TALLY_NAME "frit.tally"

enum { BLOCK_BYTES = 4096, KEY_LENGTH = 2 * DIGEST_BYTES };

typedef struct CacheFile {
    const char *name;
    int64_t blocks;
    double last_use;
    bool is_entry; /* and not one that is being written, or whose writer died */
} CacheFile;

typedef struct Listing {
    Arena arena;
    VEC(CacheFile) files;
    int64_t blocks;
} Listing;

bool is_private(const struct stat *file) {
    return file->st_uid == geteuid() && !(file->st_mode & (S_IWGRP | S_IWOTH));
}

/* All else goes through the descriptor, so the directory cannot be swapped after this check. */
int open_cache_directory(const char *path) {
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (directory < 0 || (!fstat(directory, &status) && is_private(&status)))
        return directory;
    close(directory);
    errno = EPERM;
    return -1;
}

int make_cache_directory(const char *path) {
    int directory = open_cache_directory(path);
    if (directory >= 0 || errno != ENOENT || !*path)
        return directory;
    char parent[PATH_MAX];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
        mkdir(parent, S_IRWXU);
    }
    mkdir(path, S_IRWXU);
    return open_cache_directory(path);
}

static bool add_if_ours(Listing *listing, int directory, const char *name) {
    struct stat status;
    if (strspn(name, "0123456789abcdef") != KEY_LENGTH ||
        strncmp(name + KEY_LENGTH, ENTRY_SUFFIX, strlen(ENTRY_SUFFIX)) != 0 ||
        fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) || S_ISDIR(status.st_mode))
        return true;
    CacheFile file = {
        .name = arena_string(&listing->arena, name),
        .blocks = max64(ceil_div(status.st_size, BLOCK_BYTES), 1),
        .last_use = (double)status.st_mtim.tv_sec + 1e-9 * (double)status.st_mtim.tv_nsec,
        .is_entry = !strcmp(name + KEY_LENGTH, ENTRY_SUFFIX),
    };
    listing->blocks += file.blocks;
    return file.name && VEC_PUSH(&listing->arena, listing->files, file);
}

/* The caller frees the arena, even after a failure. */
static bool list_files(int directory, Listing *listing) {
    int own = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *stream = own < 0 ? NULL : fdopendir(own);
    if (!stream) {
        if (own >= 0)
            close(own);
        return false;
    }
    bool ok = true;
    for (const struct dirent *item = NULL; ok && (item = readdir(stream));)
        ok = add_if_ours(listing, directory, item->d_name);
    closedir(stream);
    return ok;
}

static int compare_last_use(const void *a, const void *b) {
    double difference = ((const CacheFile *)a)->last_use - ((const CacheFile *)b)->last_use;
    return (difference > 0) - (difference < 0);
}

static void remove_oldest(int directory, Listing *listing, int64_t blocks_to_keep) {
    if (listing->files.count)
        qsort(listing->files.items, (size_t)listing->files.count, sizeof(CacheFile),
              compare_last_use);
    VEC_EACH (file, listing->files)
        if (listing->blocks > blocks_to_keep &&
            (!unlinkat(directory, file->name, 0) || errno == ENOENT))
            listing->blocks -= file->blocks;
}

static bool add_to_tally(int tally, int64_t blocks) {
    static const char marks[256];
    for (ssize_t written = 0; blocks > 0; blocks -= written)
        if ((written = write(tally, marks, (size_t)min64(blocks, sizeof marks))) <= 0)
            return false;
    return true;
}

/* A write past RLIMIT_FSIZE would kill the process with SIGXFSZ. */
static bool may_write(int64_t bytes) {
    struct rlimit limit;
    return !getrlimit(RLIMIT_FSIZE, &limit) && (rlim_t)bytes <= limit.rlim_cur;
}

/* Evicts if need be, and resets the tally to what is there, plus what others appended meanwhile. An
 * eviction frees a quarter of the limit, or a full cache would be listed at every write. */
static bool make_room(int directory, int tally, int64_t blocks, int64_t limit) {
    Listing listing = {0};
    int64_t before = lseek(tally, 0, SEEK_END);
    bool ok = list_files(directory, &listing);
    if (ok && listing.blocks + blocks > limit)
        remove_oldest(directory, &listing, limit - max64(limit / 4, blocks));
    arena_free(&listing.arena);
    int64_t total = listing.blocks + max64(lseek(tally, 0, SEEK_END) - before, 0);
    return ok && may_write(total + blocks) && !ftruncate(tally, total) &&
           listing.blocks + blocks <= limit;
}

bool reserve_cache_space(int directory, size_t bytes, size_t limit) {
    int64_t blocks = ceil_div((int64_t)bytes, BLOCK_BYTES);
    int64_t most = (int64_t)(limit / BLOCK_BYTES);
    if (blocks > most)
        return false;
    int flags = O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    int tally = openat(directory, TALLY_NAME, flags, S_IRUSR | S_IWUSR);
    if (tally < 0)
        return false;
    int64_t taken = lseek(tally, 0, SEEK_END);
    bool fits = taken > 0 && taken + blocks <= most; /* an empty tally may be one that was lost */
    bool ok = may_write(taken + (int64_t)bytes) &&
              (fits || make_room(directory, tally, blocks, most)) && add_to_tally(tally, blocks);
    close(tally);
    return ok;
}

/* ---- frit_cache_stats and frit_cache_clear ---- */

static frit_status open_failure(const char *path, int error) {
    if (error == ENOENT) /* it is only empty */
        return FRIT_OK;
    if (error == EPERM)
        return fail(FRIT_ERROR_VALUE,
                    "the cache directory %s is not used, as it belongs to another user or others "
                    "can write it; make it private, or set FRIT_CACHE_DIR",
                    path);
    return fail(FRIT_ERROR_VALUE,
                "the cache directory %s cannot be used: %s; set FRIT_CACHE_DIR to another", path,
                strerror(error));
}

/* Reads the settings and lists the files, after removing them if `clears`. */
static frit_status inspect(DiskSettings *settings, Listing *listing, bool clears) {
    if (read_disk_settings(settings))
        return FRIT_ERROR_VALUE;
    const char *path = settings->directory;
    int directory = open_cache_directory(path);
    if (directory < 0)
        return open_failure(path, errno);
    bool is_listed = list_files(directory, listing);
    if (is_listed && clears) {
        unlinkat(directory, TALLY_NAME, 0);
        remove_oldest(directory, listing, 0);
    }
    close(directory);
    if (!is_listed)
        return fail(FRIT_ERROR_MEMORY,
                    "out of memory or of file descriptors while listing the cache in %s", path);
    if (clears && listing->blocks)
        return fail(FRIT_ERROR_VALUE, "the cache directory %s has files that cannot be removed",
                    path);
    return FRIT_OK;
}

frit_status frit_cache_stats(frit_cache_usage *usage) {
    if (!usage)
        return fail(FRIT_ERROR_VALUE, "cache_stats: the usage is NULL");
    DiskSettings settings = {0};
    Listing listing = {0};
    frit_status status = inspect(&settings, &listing, false);
    *usage = (frit_cache_usage){.enabled = settings.enabled,
                                .bytes = (size_t)listing.blocks * BLOCK_BYTES,
                                .limit = settings.limit};
    snprintf(usage->directory, sizeof usage->directory, "%s", settings.directory);
    VEC_EACH (file, listing.files)
        usage->entries += file->is_entry;
    arena_free(&listing.arena);
    return status;
}

frit_status frit_cache_clear(void) {
    Listing listing = {0};
    frit_status status = inspect(&(DiskSettings){0}, &listing, true);
    arena_free(&listing.arena);
    return status;
}
