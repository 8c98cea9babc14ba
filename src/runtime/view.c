/* Views. A view borrows the memory of another buffer, and holds a reference to its storage. So
 * neither is exclusive, and whichever is changed is copied first. */
#include "runtime/buffer.h"
#include "runtime/cpu/pool.h"
#include "runtime/record.h"

#include <string.h>

typedef struct ViewStorage {
    Storage storage;
    Storage *whole; /* which is no view */
    /* Compiled code reads only dense arrays, and a loop may pass it the same `w.T` many times. */
    _Atomic(Storage *) row_major;
} ViewStorage;

_Static_assert(sizeof(ViewStorage) <= RECORD_BYTES, "borrowed storage is a record");

static void release_whole(void *owner) {
    ViewStorage *view = owner;
    storage_release(view->row_major);
    storage_release(view->whole);
}

bool buffer_is_view(const frit_buffer *buffer) {
    return buffer->storage->borrowed && buffer->storage->release == release_whole;
}

static Storage *copied_part(const char *first, const Type *type, const int64_t *strides) {
    Storage *storage = storage_new(&cpu_device, type_bytes(type));
    if (storage)
        strided_gather(storage->data, first, type, strides);
    return storage;
}

frit_buffer *buffer_view(const frit_buffer *whole, const Type *type, int64_t offset,
                         const int64_t *strides) {
    frit_buffer *part = buffer_handle(type);
    if (!part)
        return NULL;
    Storage *base = buffer_is_view(whole) ? ((ViewStorage *)whole->storage)->whole : whole->storage;
    const char *first = (const char *)whole->storage->data + offset;
    /* One element is not worth keeping a large array alive for. */
    if (base->borrowed || type_bytes(type) <= POOL_ALIGNMENT)
        return buffer_complete(part, copied_part(first, type, strides));
    ViewStorage *view = (ViewStorage *)storage_borrow(&cpu_device, first, release_whole, NULL);
    if (!view)
        return buffer_complete(part, NULL);
    view->storage.owner = view;
    view->whole = storage_retain(base);
    atomic_init(&view->row_major, NULL);
    if (!strided_is_dense(type, strides)) {
        part->layout = LAYOUT_STRIDED;
        memcpy(part->strides, strides, (size_t)type->shape.rank * sizeof *strides);
    }
    return buffer_complete(part, &view->storage);
}

Storage *view_row_major(const frit_buffer *view) {
    _Atomic(Storage *) *kept = &((ViewStorage *)view->storage)->row_major;
    Storage *earlier = *kept;
    Storage *copy = earlier ? earlier : buffer_copy_storage(view, &cpu_device);
    if (earlier || !copy || atomic_compare_exchange_strong(kept, &earlier, copy))
        return copy;
    storage_release(copy);
    return earlier;
}
