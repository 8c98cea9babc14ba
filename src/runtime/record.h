/* Records: blocks of host memory of one small size, for handles and the like. Freed ones wait in a
 * free list for each thread, and no device's statistics or limit counts them. Thread-safe. */
#ifndef FRIT_RUNTIME_RECORD_H
#define FRIT_RUNTIME_RECORD_H

enum { RECORD_BYTES = 192 };

/* NULL with an error if there is no memory. */
void *record_new(void);
void record_free(void *record);

/* Frees the records that this thread keeps. */
void records_release(void);

/* Marks memory that is kept for reuse, which would hide a use after free from AddressSanitizer. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#endif

#endif
