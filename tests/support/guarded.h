/* Memory that exposes stray accesses by generated code, which no sanitizer sees. */
#ifndef FRIT_TESTS_SUPPORT_GUARDED_H
#define FRIT_TESTS_SUPPORT_GUARDED_H

#include <stdbool.h>
#include <stddef.h>

/* `data` lies between two inaccessible pages and touches one of them. Canaries fill the gap. */
typedef struct Guarded {
    unsigned char *data;
    size_t bytes;
    unsigned char *pages; /* the accessible ones */
    size_t page_bytes;
} Guarded;

/* Every byte is `poison`. `alignment` is a power of two. */
Guarded guarded_new(size_t bytes, size_t alignment, bool at_end, unsigned char poison);
bool guarded_intact(const Guarded *guarded);
void guarded_free(Guarded *guarded);

#endif
