/* Tables of symbols from shared libraries that are opened at run time. */
#ifndef FRIT_RUNTIME_LIBRARY_H
#define FRIT_RUNTIME_LIBRARY_H

#include <stddef.h>

/* A symbol of a shared library, and the offset of the pointer in a table that will hold it. */
typedef struct LibrarySymbol {
    const char *name;
    size_t offset;
} LibrarySymbol;

/* Fills `table`. Returns NULL, or the name of a symbol that the library lacks. */
const char *library_bind(void *library, const LibrarySymbol *symbols, int count, void *table);

#endif
