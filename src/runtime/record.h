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

#endif
