/* The loader alone would not do. It prefers the system's libraries to those of a Python
 * environment, and ignores the DT_RPATH of conda's programs when the caller has a DT_RUNPATH, as
 * frit does. */
#include "base/system/search.h"

#include "base/error.h"

#include <dlfcn.h>
#include <frit/resources.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct SearchFolder {
    _Atomic(struct SearchFolder *) next;
    char path[];
} SearchFolder;

static _Atomic(SearchFolder *) folders; /* only ever appended to */

frit_status frit_add_library_folder(const char *path) {
    if (!path || !*path)
        return fail(FRIT_ERROR_VALUE, "add_library_folder: the path is %s",
                    path ? "empty" : "NULL");
    size_t bytes = strlen(path) + 1;
    SearchFolder *folder = allocate_zeroed(sizeof *folder + bytes, "a path");
    if (!folder)
        return FRIT_ERROR_MEMORY;
    memcpy(folder->path, path, bytes);
    _Atomic(SearchFolder *) *link = &folders;
    for (SearchFolder *last = NULL; !atomic_compare_exchange_strong(link, &last, folder);
         last = NULL)
        link = &last->next;
    return FRIT_OK;
}

void *open_library_in(const char *root, const char *folder, const char *file, int flags) {
    char path[PATH_MAX];
    if (!root || !*root || snprintf(path, sizeof path, "%s/%s%s", root, folder, file) >= PATH_MAX)
        return NULL;
    return dlopen(path, flags);
}

static void *search_list(const char *list, const char *file, int flags) {
    void *library = NULL;
    while (!library && list && *list) {
        char folder[PATH_MAX];
        int length = (int)strcspn(list, ":");
        snprintf(folder, sizeof folder, "%.*s", length, list);
        library = open_library_in(folder, "", file, flags);
        list += length + (list[length] == ':');
    }
    return library;
}

void *search_library(const char *file, int flags, const char *hint) {
    void *library = dlopen(file, flags | RTLD_NOLOAD);
    if (!library)
        library = search_list(secure_getenv("LD_LIBRARY_PATH"), file, flags);
    if (!library)
        library = open_library_in(hint, "", file, flags);
    for (SearchFolder *folder = folders; folder && !library; folder = folder->next)
        library = open_library_in(folder->path, "", file, flags);
    if (!library)
        library = open_library_in(secure_getenv("CONDA_PREFIX"), "lib/", file, flags);
    return library ? library : dlopen(file, flags);
}

const char *library_bind(void *library, const LibrarySymbol *symbols, int count, void *table) {
    const char *missing = NULL;
    for (int i = 0; i < count; i++) {
        void *function = dlsym(library, symbols[i].name);
        memcpy((char *)table + symbols[i].offset, (const void *)&function, sizeof function);
        if (!function && !missing)
            missing = symbols[i].name;
    }
    return missing;
}

const char *library_of(void (*function)(void)) {
    void *address = NULL;
    memcpy((void *)&address, (void *)&function, sizeof address);
    Dl_info info;
    return dladdr(address, &info) ? info.dli_fname : "";
}
