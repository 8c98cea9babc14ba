/* Making, reading and writing buffers. */
#include "runtime/buffer.h"

#include "base/error.h"
#include "runtime/lock.h"

#include <frit/device.h>

_Static_assert(sizeof(frit_buffer) <= RECORD_BYTES, "a handle is a record");

frit_buffer *buffer_handle(const Type *type) {
    frit_buffer *buffer = record_new();
    if (!buffer)
        return NULL;
    /* Field by field, as clearing the whole would take longer than all the rest. */
    buffer->storage = buffer->donated = NULL;
    buffer->layout = LAYOUT_DENSE;
    buffer->position = 0;
    buffer->weak = false;
    buffer->reader = READER_NONE;
    buffer->type = *type;
    buffer->origin = buffer->change = NULL;
    return buffer;
}

frit_buffer *buffer_complete(frit_buffer *buffer, Storage *storage) {
    if (!storage) {
        record_free(buffer);
        return NULL;
    }
    buffer->storage = storage;
    return buffer;
}

void buffer_set_storage(frit_buffer *buffer, Storage *storage) {
    Storage *previous = buffer->storage;
    buffer->storage = storage;
    buffer->layout = LAYOUT_DENSE;
    storage_release(previous);
}

Storage *buffer_consume(frit_buffer *buffer) {
    Storage *storage = buffer->storage;
    buffer->storage = NULL;
    buffer->layout = LAYOUT_DENSE;
    if (buffer->change) {
        buffer->donated = storage_retain(storage);
        storage_sleep(storage);
    }
    return storage;
}

/* Whether a donated buffer has its contents back, because the call that took them failed. */
static bool recover_donation(frit_buffer *buffer) {
    runtime_lock();
    Device *device = buffer->donated ? buffer->donated->device : NULL;
    runtime_unlock();
    if (device)
        device->kind->queue->settle(device, buffer);
    runtime_lock();
    if (buffer->donated && outcome_has_failed(buffer->change)) {
        storage_wake(buffer->donated);
        buffer->storage = buffer->donated;
        buffer->donated = NULL;
    }
    runtime_unlock();
    return buffer->storage != NULL;
}

static Storage *storage_filled(Device *device, const void *data, size_t bytes) {
    Storage *storage = storage_new(device, bytes);
    if (storage && bytes && device->kind->write(storage, data, bytes)) {
        storage_release(storage);
        return NULL;
    }
    return storage;
}

Storage *buffer_row_major(const frit_buffer *buffer, Device *device) {
    bool is_ready = buffer->storage->device == device && buffer->layout != LAYOUT_STRIDED;
    return is_ready ? storage_retain(buffer->storage) : buffer_copy_storage(buffer, device);
}

Storage *buffer_copy_storage(const frit_buffer *buffer, Device *device) {
    const Device *home = buffer->storage->device;
    size_t bytes = type_bytes(&buffer->type);
    if (device != home && device != &cpu_device) { /* an upload, from the host or by way of it */
        Storage *host = buffer_row_major(buffer, &cpu_device);
        Storage *storage = host ? storage_filled(device, host->data, bytes) : NULL;
        storage_release(host);
        return storage;
    }
    Storage *storage = storage_new(device, bytes);
    if (storage && bytes &&
        (device == home ? home->kind->copy(storage, buffer)
                        : home->kind->read(storage->data, buffer))) {
        storage_release(storage);
        return NULL;
    }
    return storage;
}

frit_buffer *buffer_copy(const frit_buffer *buffer, Device *device) {
    frit_buffer *copy = buffer_handle(&buffer->type);
    return copy ? buffer_complete(copy, buffer_copy_storage(buffer, device)) : NULL;
}

static frit_status on_different_devices(frit_buffer *const *arguments, int index,
                                        const Device *other) {
    int first = 0;
    while (arguments[first]->storage->device != other || buffer_is_host_number(arguments[first]))
        first++;
    return fail(FRIT_ERROR_VALUE,
                "argument %d (%s) is on %s, but argument %d (%s) is on %s; move them to one device",
                first, type_text(&arguments[first]->type).chars, other->name, index,
                type_text(&arguments[index]->type).chars, arguments[index]->storage->device->name);
}

frit_status buffers_validate(frit_buffer *const *arguments, int count, Device **device) {
    if (count < 0)
        return fail(FRIT_ERROR_VALUE, "the argument count, %d, is negative", count);
    if (count && !arguments)
        return fail(FRIT_ERROR_VALUE, "the array of %d arguments is NULL", count);
    Device *common = NULL;
    for (int i = 0; i < count; i++) {
        frit_buffer *argument = arguments[i];
        if (!argument)
            return fail(FRIT_ERROR_VALUE, "argument %d is NULL", i);
        if (!argument->storage && !recover_donation(argument))
            return fail(FRIT_ERROR_VALUE,
                        "argument %d (%s) was donated to an earlier call, and can only be freed", i,
                        type_text(&argument->type).chars);
        if (argument->storage->device == common || buffer_is_host_number(argument))
            continue;
        if (common)
            return on_different_devices(arguments, i, common);
        common = argument->storage->device;
    }
    *device = common;
    return FRIT_OK;
}

bool buffer_is_live(const frit_buffer *buffer) {
    return buffer->storage || recover_donation((frit_buffer *)buffer);
}

static bool is_usable(const char *who, const frit_buffer *buffer) {
    if (!buffer)
        fail(FRIT_ERROR_VALUE, "%s: the buffer is NULL", who);
    else if (!buffer_is_live(buffer))
        fail(FRIT_ERROR_VALUE, "%s: the buffer (%s) was donated to a call, and can only be freed",
             who, type_text(&buffer->type).chars);
    return buffer && buffer->storage;
}

frit_status buffer_verify(const char *who, const frit_buffer *buffer) {
    if (!is_usable(who, buffer))
        return frit_last_status();
    if (outcome_state(buffer->origin) == OUTCOME_FINE &&
        outcome_state(buffer->change) == OUTCOME_FINE)
        return FRIT_OK;
    return buffer->storage->device->kind->queue->verify(buffer);
}

static frit_buffer *buffer_new(Device *device, const Type *type, const void *data) {
    frit_buffer *buffer = type_validate(type, "buffer_new") ? NULL : buffer_handle(type);
    return buffer ? buffer_complete(buffer, storage_filled(device, data, type_bytes(type))) : NULL;
}

frit_buffer *frit_buffer_new(frit_dtype dtype, frit_shape shape, const void *data) {
    return buffer_new(&cpu_device, &(Type){dtype, shape}, data);
}

frit_buffer *frit_buffer_new_on(const char *device, frit_dtype dtype, frit_shape shape,
                                const void *data) {
    Device *found = device_named("buffer_new", device);
    return found ? buffer_new(found, &(Type){dtype, shape}, data) : NULL;
}

static frit_buffer *host_number(frit_dtype dtype, const void *number) {
    frit_buffer *buffer = frit_buffer_new(dtype, FRIT_SCALAR, number);
    if (buffer)
        buffer->weak = true;
    return buffer;
}

frit_buffer *frit_buffer_from_float(double number) {
    return host_number(FRIT_FLOAT64, &number);
}

frit_buffer *frit_buffer_from_complex(double re, double im) {
    return host_number(FRIT_COMPLEX128, (double[]){re, im});
}

frit_buffer *frit_buffer_from_int(int64_t number) {
    return host_number(FRIT_INT64, &number);
}

frit_buffer *frit_buffer_from_bool(bool truth) {
    return host_number(FRIT_BOOL, &(uint8_t){truth});
}

frit_buffer *frit_buffer_share(const frit_buffer *buffer) {
    frit_buffer *second = is_usable("buffer_share", buffer) ? record_new() : NULL;
    if (second) {
        *second = *buffer;
        second->reader = READER_NONE;
        storage_retain(second->storage);
        outcome_retain(second->origin);
        outcome_retain(second->change);
    }
    return second;
}

frit_buffer *frit_buffer_copy(const frit_buffer *buffer) {
    return buffer_verify("buffer_copy", buffer) ? NULL
                                                : buffer_copy(buffer, buffer->storage->device);
}

frit_buffer *frit_buffer_to_device(const frit_buffer *buffer, const char *device) {
    Device *found = device_named("buffer_to_device", device);
    if (!found || !is_usable("buffer_to_device", buffer))
        return NULL;
    if (found == buffer->storage->device)
        return frit_buffer_share(buffer);
    frit_buffer *copy =
        buffer_verify("buffer_to_device", buffer) ? NULL : buffer_copy(buffer, found);
    if (copy)
        copy->weak = buffer->weak && dtype_holds_weak(buffer->type.dtype);
    return copy;
}

void frit_buffer_free(frit_buffer *buffer) {
    if (!buffer)
        return;
    if (buffer->donated) {
        storage_wake(buffer->donated);
        buffer->storage = buffer->donated;
    }
    if (buffer->reader && buffer->storage)
        buffer->storage->device->kind->queue->take_back(buffer->storage->device, buffer->reader);
    storage_release(buffer->storage);
    outcome_release(buffer->origin);
    outcome_release(buffer->change);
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

const char *frit_buffer_device(const frit_buffer *buffer) {
    return is_usable("buffer_device", buffer) ? buffer->storage->device->name : NULL;
}

const void *frit_buffer_data(const frit_buffer *buffer) {
    if (!is_usable("buffer_data", buffer))
        return NULL;
    if (buffer->storage->device != &cpu_device)
        return fail_null(
            FRIT_ERROR_VALUE,
            "buffer_data: the buffer (%s) is on %s; use frit_buffer_read or frit_buffer_lend",
            type_text(&buffer->type).chars, buffer->storage->device->name);
    if (buffer->layout == LAYOUT_STRIDED && buffer_is_view(buffer)) {
        const Storage *storage = view_row_major(buffer);
        return storage ? storage->data : NULL;
    }
    if (buffer->layout != LAYOUT_DENSE)
        return fail_null(
            FRIT_ERROR_VALUE,
            "buffer_data: the buffer (%s) borrows memory that is not %s; use frit_buffer_read",
            type_text(&buffer->type).chars,
            buffer->layout == LAYOUT_STRIDED ? "row-major" : "aligned");
    return buffer->storage->data;
}

static frit_status validate_transfer(const char *who, const frit_buffer *buffer, const void *data,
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
    if (validate_transfer("buffer_read", buffer, data, bytes) ||
        buffer_verify("buffer_read", buffer))
        return frit_last_status();
    return bytes ? buffer->storage->device->kind->read(data, buffer) : FRIT_OK;
}

/* A result whose call may yet fail is not written in place. Its memory would then have to go back,
 * unchanged, to the argument that was donated for it. */
frit_status frit_buffer_write(frit_buffer *buffer, const void *data, size_t bytes) {
    frit_status status = validate_transfer("buffer_write", buffer, data, bytes);
    if (status || !bytes)
        return status;
    Device *device = buffer->storage->device;
    if (storage_is_exclusive(buffer->storage) && outcome_state(buffer->origin) == OUTCOME_FINE) {
        if (device->kind->write(buffer->storage, data, bytes))
            return frit_last_status();
    } else {
        Storage *storage = storage_filled(device, data, bytes);
        if (!storage)
            return frit_last_status();
        buffer_set_storage(buffer, storage);
    }
    outcome_assign(&buffer->origin, NULL);
    outcome_assign(&buffer->change, NULL);
    return FRIT_OK;
}

frit_status buffer_store(frit_buffer *buffer, const Type *part, int64_t offset,
                         const int64_t *strides, const void *data) {
    if (!type_bytes(part))
        return FRIT_OK;
    Storage *shared = storage_is_exclusive(buffer->storage) ? NULL : buffer->storage;
    Storage *own = shared ? buffer_copy_storage(buffer, &cpu_device) : buffer->storage;
    if (!own)
        return frit_last_status();
    strided_scatter((char *)own->data + offset, data, part, strides);
    if (shared)
        buffer_set_storage(buffer, own);
    return FRIT_OK;
}

static bool lies_within(int64_t start, int64_t step, int64_t length, int64_t extent) {
    int64_t last = 0;
    return length == 0 || (length > 0 && length <= extent && start >= 0 && start < extent &&
                           !__builtin_mul_overflow(length - 1, step, &last) && last >= -start &&
                           last < extent - start);
}

static frit_status validate_part(const frit_buffer *buffer, const int64_t *starts,
                                 const int64_t *steps, const Type *part) {
    const Shape *whole = &buffer->type.shape;
    if (buffer->storage->device != &cpu_device)
        return fail(FRIT_ERROR_UNSUPPORTED, "buffer_write_part: the buffer (%s) is on %s",
                    type_text(&buffer->type).chars, buffer->storage->device->name);
    if (part->shape.rank != whole->rank || (whole->rank && (!starts || !steps)))
        return fail(FRIT_ERROR_VALUE,
                    "buffer_write_part: %s needs a start, a step and an extent for each axis",
                    type_text(&buffer->type).chars);
    for (int axis = 0; axis < whole->rank; axis++)
        if (!lies_within(starts[axis], steps[axis], part->shape.dims[axis], whole->dims[axis]))
            return fail(FRIT_ERROR_INDEX, "buffer_write_part: the part is outside axis %d of %s",
                        axis, type_text(&buffer->type).chars);
    return FRIT_OK;
}

frit_status frit_buffer_write_part(frit_buffer *buffer, const int64_t *starts, const int64_t *steps,
                                   frit_shape shape, const void *data, size_t bytes) {
    if (!is_usable("buffer_write_part", buffer))
        return frit_last_status();
    Type part = {buffer->type.dtype, shape};
    if (validate_part(buffer, starts, steps, &part))
        return frit_last_status();
    if (bytes != type_bytes(&part) || (bytes && !data))
        return fail(FRIT_ERROR_VALUE, "buffer_write_part: `data` must be the %zu bytes of %s",
                    type_bytes(&part), type_text(&part).chars);
    int64_t offset = 0;
    int64_t strides[FRIT_MAX_RANK] = {0};
    dense_strides(&buffer->type, strides);
    for (int axis = 0; bytes && axis < shape.rank; axis++) {
        offset += starts[axis] * strides[axis];
        strides[axis] *= shape.dims[axis] > 1 ? steps[axis] : 0;
    }
    return buffer_store(buffer, &part, offset, strides, data);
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
    if (dtype_is(dtype, KIND_COMPLEX))
        return fail(FRIT_ERROR_TYPE, "buffer_item: a double cannot hold a %s; use buffer_read",
                    frit_dtype_name(dtype));
    uint64_t element = 0;
    if (frit_buffer_read(buffer, &element, (size_t)dtype_size(dtype)))
        return frit_last_status();
    *item = scalar_to_double(dtype, scalar_load(dtype, &element));
    return FRIT_OK;
}
