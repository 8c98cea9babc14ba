/* Finds the shared libraries that frit opens at run time, and their symbols. */
#ifndef FRIT_BASE_SYSTEM_SEARCH_H
#define FRIT_BASE_SYSTEM_SEARCH_H

#include <stddef.h>

/* dlopen for a file such as "libmpi.so.40". Unless the process has it already, it is looked for in
 * LD_LIBRARY_PATH, in `hint` (a folder, or NULL), in the folders of frit_add_library_folder, in the
 * active conda environment, and last where the loader looks. After NULL, dlerror tells of that. */
void *search_library(const char *file, int flags, const char *hint);

/* dlopen for `file` in a `folder` of `root`, such as "lib/" or "". NULL too if there is no root. */
void *open_library_in(const char *root, const char *folder, const char *file, int flags);

/* A symbol of a shared library, and the offset of the pointer in a table that will hold it. */
typedef struct LibrarySymbol {
    const char *name;
    size_t offset;
} LibrarySymbol;

/* Fills `table`. Returns NULL, or the name of a symbol that the library lacks. */
const char *library_bind(void *library, const LibrarySymbol *symbols, int count, void *table);

/* The path of the library that holds the function, or "". */
const char *library_of(void (*function)(void));

#endif
