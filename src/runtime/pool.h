/* The process's pool of CPU memory. What is given back is kept for reuse, so that a steady run of
 * calls asks the system for nothing. Thread-safe. */
#ifndef FRIT_RUNTIME_POOL_H
#define FRIT_RUNTIME_POOL_H

#include <frit/core.h>
#include <stdatomic.h>

enum { POOL_ALIGNMENT = 64, POOL_RECORD_BYTES = 192 };

/* Reference-counted memory: the pool's own, or a caller's that is never written. */
typedef struct Storage {
    atomic_int references;
    bool borrowed;
    void *data;
    size_t capacity;
    size_t mapped_bytes; /* 0 for a block from malloc */
    struct Storage *next_idle;
    void (*release)(void *owner);
    void *owner;
} Storage;

/* These return storage with one reference, or NULL with an error. New memory is not zeroed. */
Storage *storage_new(size_t bytes);
Storage *storage_borrow(const void *data, void (*release)(void *owner), void *owner);

Storage *storage_retain(Storage *storage);
/* Drops a reference. NULL is ignored. */
void storage_release(Storage *storage);

/* Whether the holder of one reference may write without anyone else seeing it. */
static inline bool storage_is_exclusive(const Storage *storage) {
    return !storage->borrowed &&
           atomic_load_explicit(&storage->references, memory_order_acquire) == 1;
}

/* POOL_RECORD_BYTES for a handle, which the statistics and the limit leave out. */
void *record_new(void);
void record_free(void *record);

#endif
