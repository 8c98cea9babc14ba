/* The threads, memory and libraries of the whole process. These may be called from any thread at
 * any time. */
#ifndef FRIT_RESOURCES_H
#define FRIT_RESOURCES_H

#include <frit/core.h>

#define FRIT_MAX_THREADS 1024

/* Sets the threads that later compiles plan for. 0 restores the default: FRIT_THREADS if it is
 * set, or else the cores that the process may use. */
FRIT_API frit_status frit_set_threads(int threads);

/* The setting in force, or 0 with an error if FRIT_THREADS holds a bad value. */
FRIT_API int frit_get_threads(void);

/* Adds a folder in which to look for NVRTC, cuBLASLt and MPI when they are first needed: after
 * LD_LIBRARY_PATH and the folders added earlier, and before the system's. */
FRIT_API frit_status frit_add_library_folder(const char *path);

/* Bytes of buffers and workspaces. */
typedef struct frit_memory_usage {
    size_t in_use;
    size_t reserved; /* in use, or kept for reuse */
    size_t peak;     /* the most that has been in use */
} frit_memory_usage;

/* Each device has a pool of its own. `device` is a name as in frit/device.h. */
FRIT_API frit_status frit_memory_stats(const char *device, frit_memory_usage *usage);

/* Bounds the reserved bytes. 0 restores the default: FRIT_MEMORY_LIMIT if it is set, or no limit.
 */
FRIT_API frit_status frit_memory_set_limit(const char *device, size_t bytes);

/* Sets the limit to a part, above 0 and at most 1, of all the memory that the device has. For
 * the CPU, that is no more than the process's cgroup allows. */
FRIT_API frit_status frit_memory_set_fraction(const char *device, double fraction);

/* Returns the memory that is kept for reuse to the system. On a GPU, this waits for its work. */
FRIT_API frit_status frit_memory_release(const char *device);

#endif
