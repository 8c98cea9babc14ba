/* Making, reading and writing buffers. */
#include "runtime/buffer.h"

#include "base/error.h"
#include "runtime/strided.h"

#include <stdalign.h>
#include <string.h>

_Static_assert(sizeof(Buffer) <= POOL_RECORD_BYTES, "a handle is one of the pool's records");

Buffer *buffer_handle(const Type *type) {
    Buffer *buffer = record_new();
    if (buffer)
        *buffer = (Buffer){.type = *type};
    return buffer;
}

void buffer_set_storage(Buffer *buffer, Storage *storage) {
    Storage *previous = buffer->storage;
    buffer->storage = storage;
    buffer->layout = LAYOUT_DENSE;
    storage_release(previous);
}

static void copy_contents(void *target, const Buffer *buffer) {
    if (buffer->layout == LAYOUT_STRIDED)
        strided_gather(target, buffer->storage->data, &buffer->type, buffer->strides);
    else
        memmove(target, buffer->storage->data, type_bytes(&buffer->type));
}

Storage *buffer_copy_storage(const Buffer *buffer) {
    Storage *storage = storage_new(type_bytes(&buffer->type));
    if (storage)
        copy_contents(storage->data, buffer);
    return storage;
}

frit_status buffers_validate(Buffer *const *arguments, int count) {
    if (count < 0)
        return fail(FRIT_ERROR_VALUE, "the argument count, %d, is negative", count);
    if (count && !arguments)
        return fail(FRIT_ERROR_VALUE, "the array of %d arguments is NULL", count);
    for (int i = 0; i < count; i++) {
        if (!arguments[i])
            return fail(FRIT_ERROR_VALUE, "argument %d is NULL", i);
        if (!arguments[i]->storage)
            return fail(FRIT_ERROR_VALUE,
                        "argument %d (%s) was donated to an earlier call, and can only be freed", i,
                        type_text(&arguments[i]->type).chars);
    }
    return FRIT_OK;
}

static bool is_usable(const char *who, const Buffer *buffer) {
    if (!buffer)
        fail(FRIT_ERROR_VALUE, "%s: the buffer is NULL", who);
    else if (!buffer->storage)
        fail(FRIT_ERROR_VALUE, "%s: the buffer (%s) was donated to a call, and can only be freed",
             who, type_text(&buffer->type).chars);
    return buffer && buffer->storage;
}

/* Completes a new handle, or frees it if its storage could not be had. */
static Buffer *with_storage(Buffer *buffer, Storage *storage) {
    if (!storage) {
        record_free(buffer);
        return NULL;
    }
    buffer->storage = storage;
    return buffer;
}

frit_buffer *frit_buffer_new(frit_dtype dtype, frit_shape shape, const void *data) {
    Type type = {dtype, shape};
    Buffer *buffer = type_validate(&type, "buffer_new") ? NULL : buffer_handle(&type);
    if (!buffer || !with_storage(buffer, storage_new(type_bytes(&type))))
        return NULL;
    if (data)
        memcpy(buffer->storage->data, data, type_bytes(&type));
    else
        memset(buffer->storage->data, 0, type_bytes(&type));
    return buffer;
}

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

frit_buffer *frit_buffer_borrow(frit_dtype dtype, frit_shape shape, const void *data,
                                const int64_t *strides, void (*release)(void *owner), void *owner) {
    static alignas(POOL_ALIGNMENT) const char nothing[POOL_ALIGNMENT];
    Type type = {dtype, shape};
    Buffer *buffer = validate_borrow(&type, data, strides) ? NULL : buffer_handle(&type);
    if (!buffer)
        return NULL;
    if (!type_bytes(&type)) {
        data = nothing;
    } else if (strides && !strided_is_dense(&type, strides)) {
        buffer->layout = LAYOUT_STRIDED;
        memcpy(buffer->strides, strides, (size_t)shape.rank * sizeof *strides);
    } else if ((uintptr_t)data % (uintptr_t)dtype_size(dtype)) {
        buffer->layout = LAYOUT_UNALIGNED;
    }
    return with_storage(buffer, storage_borrow(data, release, owner));
}

static Buffer *host_number(frit_dtype dtype, const void *number) {
    Buffer *buffer = frit_buffer_new(dtype, FRIT_SCALAR, number);
    if (buffer)
        buffer->weak = true;
    return buffer;
}

frit_buffer *frit_buffer_from_float(double number) {
    return host_number(FRIT_FLOAT64, &number);
}

frit_buffer *frit_buffer_from_int(int64_t number) {
    return host_number(FRIT_INT64, &number);
}

frit_buffer *frit_buffer_from_bool(bool truth) {
    return host_number(FRIT_BOOL, &(uint8_t){truth});
}

frit_buffer *frit_buffer_share(const frit_buffer *buffer) {
    Buffer *second = is_usable("buffer_share", buffer) ? record_new() : NULL;
    if (second) {
        *second = *buffer;
        storage_retain(second->storage);
    }
    return second;
}

frit_buffer *frit_buffer_copy(const frit_buffer *buffer) {
    Buffer *copy = is_usable("buffer_copy", buffer) ? buffer_handle(&buffer->type) : NULL;
    size_t bytes = frit_buffer_bytes(copy);
    if (!copy || !with_storage(copy, storage_new(bytes)))
        return NULL;
    if (!frit_buffer_read(buffer, copy->storage->data, bytes))
        return copy;
    frit_buffer_free(copy);
    return NULL;
}

void frit_buffer_free(frit_buffer *buffer) {
    if (!buffer)
        return;
    storage_release(buffer->storage);
    record_free(buffer);
}

frit_dtype frit_buffer_dtype(const frit_buffer *buffer) {
    return buffer ? buffer->type.dtype : FRIT_BOOL;
}

frit_shape frit_buffer_shape(const frit_buffer *buffer) {
    return buffer ? buffer->type.shape : FRIT_SCALAR;
}

size_t frit_buffer_bytes(const frit_buffer *buffer) {
    return buffer ? type_bytes(&buffer->type) : 0;
}

bool frit_buffer_is_weak(const frit_buffer *buffer) {
    return buffer && buffer->weak;
}

const void *frit_buffer_data(const frit_buffer *buffer) {
    if (!is_usable("buffer_data", buffer))
        return NULL;
    if (buffer->layout != LAYOUT_DENSE) {
        fail(FRIT_ERROR_VALUE,
             "buffer_data: the buffer (%s) borrows memory that is not %s; use frit_buffer_read",
             type_text(&buffer->type).chars,
             buffer->layout == LAYOUT_STRIDED ? "row-major" : "aligned");
        return NULL;
    }
    return buffer->storage->data;
}

static frit_status validate_transfer(const char *who, const Buffer *buffer, const void *data,
                                     size_t bytes) {
    if (!is_usable(who, buffer))
        return frit_last_status();
    if (bytes != type_bytes(&buffer->type))
        return fail(FRIT_ERROR_VALUE, "%s: %s is %zu bytes, not %zu", who,
                    type_text(&buffer->type).chars, type_bytes(&buffer->type), bytes);
    if (bytes && !data)
        return fail(FRIT_ERROR_VALUE, "%s: `data` is NULL", who);
    return FRIT_OK;
}

frit_status frit_buffer_read(const frit_buffer *buffer, void *data, size_t bytes) {
    frit_status status = validate_transfer("buffer_read", buffer, data, bytes);
    if (!status && bytes)
        copy_contents(data, buffer);
    return status;
}

frit_status frit_buffer_write(frit_buffer *buffer, const void *data, size_t bytes) {
    frit_status status = validate_transfer("buffer_write", buffer, data, bytes);
    if (status || !bytes)
        return status;
    if (storage_is_exclusive(buffer->storage)) {
        memmove(buffer->storage->data, data, bytes);
        return FRIT_OK;
    }
    Storage *storage = storage_new(bytes);
    if (!storage)
        return frit_last_status();
    memcpy(storage->data, data, bytes);
    buffer_set_storage(buffer, storage);
    return FRIT_OK;
}

frit_status frit_buffer_item(const frit_buffer *buffer, double *item) {
    if (!is_usable("buffer_item", buffer))
        return frit_last_status();
    if (!item)
        return fail(FRIT_ERROR_VALUE, "buffer_item: `item` is NULL");
    if (shape_elements(&buffer->type.shape) != 1)
        return fail(FRIT_ERROR_VALUE, "buffer_item: %s does not have exactly one element",
                    type_text(&buffer->type).chars);
    frit_dtype dtype = buffer->type.dtype;
    *item = scalar_to_double(dtype, scalar_load(dtype, buffer->storage->data));
    return FRIT_OK;
}
