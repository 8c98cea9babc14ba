/* What a buffer handle holds. */
#ifndef FRIT_RUNTIME_BUFFER_H
#define FRIT_RUNTIME_BUFFER_H

#include "base/shape.h"
#include "runtime/device.h"
#include "runtime/outcome.h"

#include <frit/buffer.h>

/* Only borrowed storage, which a view's is too, has a layout other than the first. That is what
 * compiled code reads. */
typedef enum BufferLayout { LAYOUT_DENSE, LAYOUT_UNALIGNED, LAYOUT_STRIDED } BufferLayout;

/* What each call reads comes first, to share a cache line. */
struct frit_buffer {
    Storage *storage; /* NULL once donated */
    BufferLayout layout;
    int position; /* among the arguments of the latest call that would change it, if any has */
    bool weak;
    Reader reader; /* of a handle from frit_buffer_lend */
    Type type;
    int64_t strides[FRIT_MAX_RANK]; /* for LAYOUT_STRIDED */

    /* On a device that queues work. If the call that made the buffer fails, the contents are
     * invalid for good. If the latest that updated it or took it as a donation fails, they are as
     * they were before, and the failure is reported once. */
    Outcome *origin;
    Outcome *change;
    Storage *donated; /* a dormant reference (storage.h), which is woken if `change` fails */
};

/* A handle with no storage yet, or NULL with an error. */
frit_buffer *buffer_handle(const Type *type);

/* Gives a new handle its storage and returns it, or frees it if the storage is NULL. */
frit_buffer *buffer_complete(frit_buffer *buffer, Storage *storage);

/* Makes the buffer hold dense `storage` (or none), whose reference it takes. */
void buffer_set_storage(frit_buffer *buffer, Storage *storage);

/* Leaves a buffer that was donated to a call with no storage, unless that call turns out to fail.
 * Returns its reference to the storage. */
Storage *buffer_consume(frit_buffer *buffer);

/* False if the buffer was consumed. To find out may take waiting for the call that it was given to.
 */
bool buffer_is_live(const frit_buffer *buffer);

/* New storage, or a new buffer, that holds the contents densely on `device`; NULL with an error. */
Storage *buffer_copy_storage(const frit_buffer *buffer, Device *device);
frit_buffer *buffer_copy(const frit_buffer *buffer, Device *device);

/* The same, but the buffer's own storage, with one more reference, if that is row-major there. */
Storage *buffer_row_major(const frit_buffer *buffer, Device *device);

/* Copies row-major `data` into a part of a buffer on the CPU. The offset and the strides are in
 * bytes, as if the buffer were dense. A failure changes nothing. */
frit_status buffer_store(frit_buffer *buffer, const Type *part, int64_t offset,
                         const int64_t *strides, const void *data);

/* Fails unless the contents can be read, which may take waiting for the calls that wrote them. */
frit_status buffer_verify(const char *who, const frit_buffer *buffer);

/* Fails unless there are `count` buffers, none of them NULL or donated, and all but host numbers on
 * one device. Sets `device` to that, or to NULL if there are only host numbers. */
frit_status buffers_validate(frit_buffer *const *arguments, int count, Device **device);

static inline bool buffer_is_host_number(const frit_buffer *buffer) {
    return buffer->weak && buffer->storage->device == &cpu_device &&
           shape_elements(&buffer->type.shape) == 1;
}

/* view.c: buffers on the CPU that read a part of another's memory. */

/* The elements of `whole` that start `offset` bytes from its first, and are `strides` bytes apart.
 * They are copied if they are few, or if `whole` is other code's memory, which may change. */
frit_buffer *buffer_view(const frit_buffer *whole, const Type *type, int64_t offset,
                         const int64_t *strides);

bool buffer_is_view(const frit_buffer *buffer);

/* The contents of a strided view in row-major order, which it keeps; or NULL with an error. */
Storage *view_row_major(const frit_buffer *view);

/* strided.c: arrays of any layout. Strides are in bytes, of any sign and alignment. */

void dense_strides(const Type *type, int64_t strides[FRIT_MAX_RANK]);

/* Whether the elements lie in row-major order with no gaps. */
bool strided_is_dense(const Type *type, const int64_t *strides);

/* Whether the distance between any two elements fits an int64_t. */
bool strided_is_addressable(const Type *type, const int64_t *strides);

/* Copies the elements at `source` to `target` in row-major order. */
void strided_gather(void *target, const void *source, const Type *type, const int64_t *strides);
/* The reverse. */
void strided_scatter(void *target, const void *source, const Type *type, const int64_t *strides);

#endif
