/* Buffers on other code's memory, and other code's use of a buffer's. */
#include "base/error.h"
#include "runtime/buffer.h"
#include "runtime/cpu/pool.h"

#include <frit/device.h>
#include <stdalign.h>
#include <string.h>

static frit_status validate_borrow(const Type *type, const void *data, const int64_t *strides) {
    if (type_validate(type, "buffer_borrow"))
        return frit_last_status();
    if (!type_bytes(type))
        return FRIT_OK;
    if (!data)
        return fail(FRIT_ERROR_VALUE, "buffer_borrow: the data of %s is NULL",
                    type_text(type).chars);
    if (strides && !strided_is_addressable(type, strides))
        return fail(FRIT_ERROR_VALUE, "buffer_borrow: the strides of %s span more than all memory",
                    type_text(type).chars);
    return FRIT_OK;
}

/* DLPack rules out 0, which could mean either default stream. */
static frit_status validate_stream(const char *who, const Device *device, intptr_t stream) {
    if (!device->kind->queue || stream > 0 || stream == FRIT_STREAM_NONE)
        return FRIT_OK;
    return fail(FRIT_ERROR_VALUE,
                "%s: %jd is no stream; the default ones are 1 (legacy) and 2 (per thread), and -1 "
                "is none",
                who, (intmax_t)stream);
}

static BufferLayout layout_of(const Device *device, const Type *type, const void *data,
                              const int64_t *strides) {
    if (strides && !strided_is_dense(type, strides))
        return LAYOUT_STRIDED;
    size_t wide = device->kind->array_alignment;
    bool is_aligned = (uintptr_t)data % (uintptr_t)dtype_size(type->dtype) == 0 &&
                      (((uintptr_t)data & (wide - 1)) == 0 || type_bytes(type) < wide);
    return is_aligned ? LAYOUT_DENSE : LAYOUT_UNALIGNED;
}

static frit_buffer *borrow(Device *device, const Type *type, const void *data,
                           const int64_t *strides, void (*release)(void *owner), void *owner) {
    static alignas(POOL_ALIGNMENT) const char nothing[POOL_ALIGNMENT];
    frit_buffer *buffer = validate_borrow(type, data, strides) ? NULL : buffer_handle(type);
    if (!buffer)
        return NULL;
    if (type_bytes(type))
        buffer->layout = layout_of(device, type, data, strides);
    else
        data = nothing;
    if (strides && buffer->layout == LAYOUT_STRIDED)
        memcpy(buffer->strides, strides, (size_t)type->shape.rank * sizeof *strides);
    return buffer_complete(buffer, storage_borrow(device, data, release, owner));
}

frit_buffer *frit_buffer_borrow(frit_dtype dtype, frit_shape shape, const void *data,
                                const int64_t *strides, void (*release)(void *owner), void *owner) {
    return borrow(&cpu_device, &(Type){dtype, shape}, data, strides, release, owner);
}

frit_buffer *frit_buffer_borrow_on(const char *device, intptr_t stream, frit_dtype dtype,
                                   frit_shape shape, const void *data, const int64_t *strides,
                                   void (*release)(void *owner), void *owner) {
    Device *found = device_named("buffer_borrow", device);
    if (!found || validate_stream("buffer_borrow", found, stream))
        return NULL;
    frit_buffer *buffer = borrow(found, &(Type){dtype, shape}, data, strides, release, owner);
    if (buffer && found->kind->queue && found->kind->queue->accept(buffer, stream)) {
        buffer->storage->release = NULL;
        frit_buffer_free(buffer);
        return NULL;
    }
    return buffer;
}

frit_buffer *frit_buffer_lend(const frit_buffer *buffer, intptr_t stream, const void **data) {
    if (buffer_verify("buffer_lend", buffer))
        return NULL;
    if (!data)
        return fail_null(FRIT_ERROR_VALUE, "buffer_lend: `data` is NULL");
    Device *device = buffer->storage->device;
    if (validate_stream("buffer_lend", device, stream))
        return NULL;
    frit_buffer *lent =
        buffer->layout == LAYOUT_DENSE ? frit_buffer_share(buffer) : buffer_copy(buffer, device);
    if (lent && device->kind->queue && stream != FRIT_STREAM_NONE) {
        if (device->kind->queue->lend(device, stream)) {
            frit_buffer_free(lent);
            return NULL;
        }
        lent->reader = stream == FRIT_STREAM_LEGACY ? READER_LEGACY_STREAM : READER_OTHER_STREAM;
    }
    if (lent)
        *data = lent->storage->data;
    return lent;
}
