/* Marks memory that is kept for reuse, which would hide a use after free from AddressSanitizer. */
#ifndef FRIT_RUNTIME_POISON_H
#define FRIT_RUNTIME_POISON_H

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#endif

#endif
