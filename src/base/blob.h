/* Bytes on the heap. */
#ifndef FRIT_BASE_BLOB_H
#define FRIT_BASE_BLOB_H

#include <stddef.h>

/* Freed with free(). A zero byte follows the contents. */
typedef struct Blob {
    char *bytes;
    size_t size;
} Blob;

#endif
