#include "runtime/storage.h"

#include "runtime/device.h"
#include "runtime/record.h"

#define DORMANT ((uint64_t)1 << 32)

Storage *storage_new(Device *device, size_t bytes) {
    return device->kind->allocate(device, bytes);
}

Storage *storage_borrow(Device *device, const void *data, void (*release)(void *owner),
                        void *owner) {
    Storage *storage = record_new();
    if (storage)
        *storage = (Storage){.references = 1,
                             .data = (void *)data,
                             .device = device,
                             .borrowed = true,
                             .release = release,
                             .owner = owner};
    return storage;
}

Storage *storage_retain(Storage *storage) {
    atomic_fetch_add_explicit(&storage->references, 1, memory_order_relaxed);
    return storage;
}

void storage_release(Storage *storage) {
    if (storage && (atomic_load_explicit(&storage->references, memory_order_acquire) == 1 ||
                    atomic_fetch_sub(&storage->references, 1) == 1))
        storage->device->kind->free(storage);
}

void storage_sleep(Storage *storage) {
    storage->references += DORMANT - 1;
}

void storage_wake(Storage *storage) {
    storage->references -= DORMANT - 1;
}

void storage_return(Storage *storage) {
    if (storage->release)
        storage->release(storage->owner);
    record_free(storage);
}
