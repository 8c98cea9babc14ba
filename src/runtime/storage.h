/* Reference-counted memory on any device: a pool's own, or a caller's that is never written. */
#ifndef FRIT_RUNTIME_STORAGE_H
#define FRIT_RUNTIME_STORAGE_H

#include <frit/core.h>
#include <stdatomic.h>

struct Device;

typedef struct Storage {
    _Atomic uint64_t references; /* ordinary ones in the low half, and dormant ones in the high */
    void *data;
    size_t capacity;
    struct Device *device;
    bool borrowed;
    union {
        struct { /* if it is borrowed */
            void (*release)(void *owner);
            void *owner;
        };
        struct {                 /* in the CPU's pool */
            size_t mapped_bytes; /* 0 for a block from malloc */
            struct Storage *next_idle;
        };
    };
} Storage;

/* These return storage with one reference, or NULL with an error. New memory is not zeroed.
 * Borrowed storage is the start of a record, whose rest is the device's to use. */
Storage *storage_new(struct Device *device, size_t bytes);
Storage *storage_borrow(struct Device *device, const void *data, void (*release)(void *owner),
                        void *owner);

Storage *storage_retain(Storage *storage);
/* Drops a reference. NULL is ignored. */
void storage_release(Storage *storage);

/* A dormant reference keeps memory alive, but does not keep others from writing to it. A buffer
 * that is donated on a GPU holds one, to get its memory back if the call later proves to have
 * failed. These make an ordinary reference dormant, and the reverse. */
void storage_sleep(Storage *storage);
void storage_wake(Storage *storage);

/* For devices: tells the owner of borrowed storage that it is free, and frees the record. */
void storage_return(Storage *storage);

/* Whether the holder of one reference may write without anyone else seeing it. */
static inline bool storage_is_exclusive(const Storage *storage) {
    return !storage->borrowed &&
           (uint32_t)atomic_load_explicit(&storage->references, memory_order_acquire) == 1;
}

#endif
