#include "base/system/cuda_toolkit.h"

#include "base/integer.h"
#include "base/system/search.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

int cuda_usable_major(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    int (*get_version)(int *version) = NULL;
    if (driver)
        library_bind(driver, &(LibrarySymbol){"cuDriverGetVersion", 0}, 1, (void *)&get_version);
    int version = 0;
    bool is_usable = get_version && !get_version(&version) && version / 1000 >= CUDA_OLDEST_MAJOR;
    return is_usable ? version / 1000 : CUDA_NEWEST_MAJOR;
}

void *cuda_open_library(const char *name, int major) {
    const char *roots[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda"};
    const char *folders[] = {"lib64/", "lib/"};
    char file[64];
    snprintf(file, sizeof file, "lib%s.so.%d", name, major);
    void *library = search_library(file, RTLD_NOW | RTLD_LOCAL, NULL);
    for (int root = 0; root < COUNT_OF(roots); root++)
        for (int folder = 0; folder < COUNT_OF(folders) && !library; folder++)
            library = open_library_in(roots[root], folders[folder], file, RTLD_NOW | RTLD_LOCAL);
    return library;
}
