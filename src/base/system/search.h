/* Finds the shared libraries that frit opens at run time. */
#ifndef FRIT_BASE_SYSTEM_SEARCH_H
#define FRIT_BASE_SYSTEM_SEARCH_H

/* dlopen for a file such as "libmpi.so.40". Unless the process has it already, it is looked for in
 * LD_LIBRARY_PATH, in `hint` (a folder, or NULL), in the folders of frit_add_library_folder, in the
 * active conda environment, and last where the loader looks. After NULL, dlerror tells of that. */
void *search_library(const char *file, int flags, const char *hint);

/* dlopen for `file` in a `folder` of `root`, such as "lib/" or "". NULL too if there is no root. */
void *open_library_in(const char *root, const char *folder, const char *file, int flags);

/* The path of the library that holds the function, or "". */
const char *library_of(void (*function)(void));

#endif
