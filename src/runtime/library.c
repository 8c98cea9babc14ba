#include "runtime/library.h"

#include <dlfcn.h>
#include <string.h>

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
