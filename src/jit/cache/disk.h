/* The disk cache: lists of blobs, named by a digest of what they were made from. Whatever goes
 * wrong, a read only misses and a write only does nothing. Any number of threads and processes may
 * share it. */
#ifndef FRIT_JIT_CACHE_DISK_H
#define FRIT_JIT_CACHE_DISK_H

#include "base/blob.h"
#include "base/digest.h"
#include "jit/cache/settings.h"

/* Fills in all of the zeroed `parts`, or none. */
bool disk_read(const DiskSettings *settings, const Digest *key, Blob *parts, int count);
void disk_write(const DiskSettings *settings, const Digest *key, const Blob *parts, int count);

#endif
