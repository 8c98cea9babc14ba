/* The directory of the disk cache: whether it can be trusted, and keeping it within its limit.
 * Nothing here takes a lock, so no process waits for another. */
#ifndef FRIT_JIT_CACHE_DISK_DIRECTORY_H
#define FRIT_JIT_CACHE_DISK_DIRECTORY_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

/* An entry is named by its key and this. While it is being written, more follows. */
#define ENTRY_SUFFIX ".frit"

/* Whether only this user can have written the file or directory. */
bool is_private(const struct stat *file);

/* A descriptor, or -1 if the directory is missing or cannot be trusted. */
int open_cache_directory(const char *path);
/* The same, after making it and its parents. */
int make_cache_directory(const char *path);

/* Accounts for a file that is about to be written, and removes old ones to make room for it. False
 * if it must not be written. */
bool reserve_cache_space(int directory, size_t bytes, size_t limit);

#endif
